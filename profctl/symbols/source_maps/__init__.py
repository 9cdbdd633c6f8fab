"""From a position in a bundled script to the function, file and line in its source."""
