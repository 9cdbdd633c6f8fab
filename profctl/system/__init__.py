"""Processes, files and locks on this machine."""
