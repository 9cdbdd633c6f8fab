"""Starts a sleeping thread for each argument, named with exactly its bytes."""

import ctypes
import os
import sys
import threading

PR_SET_NAME = 15
named = threading.Barrier(len(sys.argv))


def sleep_as(name):
    ctypes.CDLL(None).prctl(PR_SET_NAME, os.fsencode(name))
    named.wait()
    threading.Event().wait()


for name in sys.argv[1:]:
    threading.Thread(target=sleep_as, args=(name,), daemon=True).start()
named.wait()
print("ready", flush=True)
sys.stdin.readline()
