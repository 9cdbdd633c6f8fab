"""Control Firefox's Gecko Profiler, and record the threads that it cannot see."""

__version__ = "0.1.0"
