"""Readers and writers of profiles, a file or folder for each format."""
