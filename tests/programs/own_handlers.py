"""Catches both of the profiler's signals for its own ends, and says if one comes."""

import signal
import sys

for number in (signal.SIGUSR1, signal.SIGUSR2):
    signal.signal(number, lambda *_: print("signalled", flush=True))
print("ready", flush=True)
sys.stdin.readline()
