"""Two threads that wait again and again, each at one place, for locks that a third one holds."""

import ctypes
import threading
import time

ROUNDS, SET_NAME = 3, 15
locks = [threading.Lock(), threading.Lock()]


def release_slowly():
    for _ in range(ROUNDS):
        time.sleep(0.15)
        for lock in locks:
            while not lock.locked():
                time.sleep(0.001)
            lock.release()


def contend(lock):
    for _ in range(ROUNDS):
        lock.acquire()


def contend_in_a_thread():
    ctypes.CDLL(None).prctl(SET_NAME, b"contender")
    contend(locks[1])


for each in locks:
    each.acquire()
threading.Thread(target=release_slowly).start()
threading.Thread(target=contend_in_a_thread).start()
contend(locks[0])
