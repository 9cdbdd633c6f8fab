"""A worker whose job is a word that says how to behave."""

import logging
import signal
import threading

from profctl.errors import ProfctlError
from profctl.system.waiting import wait_for
from profctl.system.worker_process import JOB, report_ready, serve


def work(folder, job):
    if job == "refuse":
        raise ProfctlError("It cannot.", "Do otherwise.")
    if job == "crash at once":
        raise ValueError("too soon")
    if job == "never ready":
        threading.Event().wait()
    if job == "deaf":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        report_ready()
        threading.Event().wait()
    for number in range(20_000 if job == "chatter" else 1):
        logging.debug("line %d\nof \x1b the log", number)
    report_ready()
    wait_for(lambda: not (folder / JOB).exists(), 600)
    if job == "crash":
        raise ValueError("at the end")


serve(str, work)
