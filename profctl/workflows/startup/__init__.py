"""Times Firefox's launch, and the file I/O in it."""
