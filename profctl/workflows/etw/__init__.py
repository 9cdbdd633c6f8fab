"""Traces Firefox's probes and file I/O on Windows."""
