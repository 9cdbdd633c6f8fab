"""Firefox's raw profile format."""
