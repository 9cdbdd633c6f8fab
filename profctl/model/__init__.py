"""Features, settings and thread filters."""
