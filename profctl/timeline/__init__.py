"""The pure rules that turn what a recorder saw into a thread's states."""
