"""What a page's visitor felt, and which of its scripts were the cause."""
