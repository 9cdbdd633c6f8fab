"""The commands that prepare a recording, and show what can be recorded."""
