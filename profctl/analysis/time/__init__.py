"""Where a thread's time went: by state, stack and function."""
