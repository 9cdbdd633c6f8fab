"""Serves a profile to the Firefox Profiler."""
