"""When a main thread did not get back to its events, and why."""
