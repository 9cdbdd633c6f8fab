"""Processes, files and Firefox installs on this machine."""
