"""Shows results: in a terminal, or in the Firefox Profiler."""
