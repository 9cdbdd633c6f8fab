"""The ptrace and procfs engines, which read /proc again and again."""
