"""Recordings of Glean at work in a real Firefox, for `scenarios.py`."""

import contextlib
from pathlib import Path

import psutil

from profctl.firefox.devtools_console import Console
from support import trimming
from support.firefox import launch
from support.processes import PROFCTL, profctl, until

# Glean starts and stores its metrics, but pretends to send its pings.
PREFS = {
    "datareporting.healthreport.uploadEnabled": True,
    "telemetry.fog.test.localhost_port": -1,
    "termsofuse.bypassNotification": True,
    "datareporting.policy.dataSubmissionPolicyBypassNotification": True,
}
# All in one go, so the dispatcher never rests between a costly call and a cheap one.
PLANTED = """() => {
  for (let i = 0; i < 500; i++) {
    for (let j = 0; j < 10; j++) Glean.testOnly.badCode.add(1);
    Glean.systemOs.libstdcxxVersion.set("version " + i);
  }
  const began = ChromeUtils.now();
  Glean.systemOs.libstdcxxVersion.testGetValue();
  return ChromeUtils.now() - began;
}"""
QUIT = """() => Services.tm.dispatchToMainThread(
  () => Services.startup.quit(Ci.nsIAppStartup.eAttemptQuit))"""


def thread_folders(pid, name):
    found = []
    for folder in Path(f"/proc/{pid}/task").glob("*"):
        with contextlib.suppress(OSError):
            if (folder / "comm").read_text().strip() == name[:15]:
                found.append(folder)
    return found


def has_started(pid):
    return thread_folders(pid, "glean.mps") and not thread_folders(pid, "glean.init")


def dispatchers_counts(pid):
    """The kernel's: milliseconds of CPU, and bytes written."""
    [folder] = thread_folders(pid, "glean.dispatcher")
    cpu_ns = int((folder / "schedstat").read_text().split()[0])
    return cpu_ns / 1e6, int((folder / "io").read_text().split()[3])


def planted(version, engine, folder):
    """A metric that rewrites the store among ten times as many cheap calls, and a wait for it."""
    with launch(version, devtools=True, prefs=PREFS) as firefox:
        until(lambda: has_started(firefox.pid), "Glean", 90)
        threads = "glean.dispatcher,glean.init"
        profctl("start", firefox.pid, "--threads", threads, "--sampler", engine)
        with Console(str(firefox.socket), 60) as console:
            console.call("() => Glean.testOnly.badCode.testGetValue()")  # empties the queue
            before = dispatchers_counts(firefox.pid)
            waited_ms = console.call(PLANTED)
            after = dispatchers_counts(firefox.pid)
        profctl("stop", firefox.pid, "-o", "whole.json")
    _keep_the_parent(Path("whole.json"), folder)
    cpu_ms, written = (now - then for now, then in zip(after, before, strict=True))
    return {"waited_ms": waited_ms, "cpu_ms": cpu_ms, "bytes_written": written}


def launched(version, folder):
    """From Firefox's first instruction, through Glean's start, to a clean quit."""
    flags = ("--preset", "glean", "--interval", "10ms", "-o", Path("whole.json").absolute())
    with launch(version, devtools=True, prefs=PREFS, prefix=[*PROFCTL, "run", *flags, "--"]) as run:
        children = psutil.Process(run.pid).children(recursive=True)
        until(lambda: any(has_started(child.pid) for child in children), "Glean", 90)
        with Console(str(run.socket), 60) as console:
            console.call(QUIT)
        assert run.process.wait(90) == 0, run.log
    _keep_the_parent(Path("whole.json"), folder)
    return {}


def _keep_the_parent(path, folder):
    document = trimming.read(path)
    trimming.keep_processes(document, lambda process: False)
    for thread in document["threads"]:
        rows, strings = thread["markers"]["data"], thread["stringTable"]
        rows[:] = [row for row in rows if _is_needed(strings[row[0]])]
    trimming.write(document, folder / "profile.json.gz")


def _is_needed(marker_name):
    is_gleans = "::" in marker_name and marker_name.partition("::")[2].islower()
    return is_gleans or marker_name in ("main", "NotifyObservers", "LongTask", "Awake")
