"""The engine that records through the kernel's perf events."""
