"""The commands that read a saved profile."""
