"""Answers Tab. It must take little more than Python's own start, so it imports almost nothing."""
