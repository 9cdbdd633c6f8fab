"""What the longer commands do, callable from Python."""
