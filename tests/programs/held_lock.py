"""After a line of input, the main thread waits 300 ms for a lock that another thread holds.

Without privilege the lock is a `once`, whose word stays changed. A mutex that is taken at once
looks as it did before, so its holder is then known only if that has gone to sleep in time.
"""

import ctypes
import os
import select
import threading
import time

libc, lock, held = ctypes.CDLL(None), (ctypes.c_long * 8)(), threading.Event()


@ctypes.CFUNCTYPE(None)
def work():
    held.set()
    end = time.monotonic() + 0.3
    while time.monotonic() < end:
        pass


def enter():
    return libc.pthread_once(lock, work) if os.geteuid() else libc.pthread_mutex_lock(lock)


def hold():
    enter()
    if not os.geteuid():
        work()
        libc.pthread_mutex_unlock(lock)
    select.select([], [], [])


print("ready", flush=True)
select.select([0], [], [])
(holder := threading.Thread(target=hold)).start()
held.wait()
start = time.monotonic_ns()
enter()
print(f"held {holder.native_id} {time.monotonic_ns() - start}\ndone", flush=True)
select.select([], [], [])
