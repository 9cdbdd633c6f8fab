"""Keeps a recording going, and saves the time around each event."""
