"""Turns addresses into function names."""
