"""Firefox's events beside the system's: file I/O, strace, ETW and ITT."""
