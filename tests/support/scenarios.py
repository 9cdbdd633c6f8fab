"""What `scripts/record` records for tests/recordings. `recordings.py` describes the folders.

To add a scenario, write a function that takes the folder to fill and returns the outside truth,
and list it in SCENARIOS. It runs in an empty working folder, with a home of its own.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from support import glean_waits, gleaning, restless, secrets, shop, trimming, troubles, truth
from support.firefox import launch
from support.processes import PROGRAMS, is_gone, page_process, profctl, running, until
from support.profiles import by_name, profiler_cli
from support.sampling import Recording, build
from support.saved import SavedProfile, stack_texts
from support.symbol_files import Library


class Scenario(NamedTuple):
    record: Callable[[Path], dict]
    privileged: bool = False  # whether root records it, and not an ordinary user
    checked_in: bool = True  # the others are for `recordings.fresh`


@contextlib.contextmanager
def keeping_the_spool(folder, child, *flags):
    """Records a child of `running` while the block runs, then ends it and keeps the raw recording.

    Gives the truth so far, for the block to add to.
    """
    profctl("start", child.pid, *flags)
    recording = Recording(child.pid)
    noted = {"recording": recording.folder.parent.name, "privileged": os.geteuid() == 0}
    yield noted
    program = Library(Path(f"/proc/{child.pid}/exe").resolve())
    child.kill()
    until(lambda: is_gone(recording.process), "the sampler to end with its target")
    (folder / "recording/sampler").mkdir(parents=True)
    shutil.copy(recording.folder.parent / "state.json", folder / "recording")
    for path in recording.folder.glob("spool-*"):
        shutil.copy(path, folder / "recording/sampler")
    recording.finish()
    (folder / "symbols").mkdir()
    (folder / f"symbols/{program.path.name}.sym").write_bytes(program.breakpad_names())


def timed(work, engine, folder, milliseconds=1500, hogs=0):
    """One of timed_target's scenarios. With `hogs`, it shares one core with so many others."""
    cores = {min(os.sched_getaffinity(0))} if hogs else os.sched_getaffinity(0)
    flags = ("--threads", "timed,brief", "--sampler", engine)
    with running([build("timed_target")]) as child:
        os.sched_setaffinity(child.pid, cores)
        with keeping_the_spool(folder, child, *flags) as noted, truth.load(hogs, cores):
            noted |= {"engine": engine, "clocks": truth.perform(child, work, milliseconds)}
    return noted


def ask_profiler_cli(path, tid, **questions):
    """Its listing of a thread, and its answer to each `thread` command about it."""
    with profiler_cli(path) as query:
        [listed] = [each for each in query("thread", "list")["threads"] if each["tid"] == tid]
        answers = {
            name: query("thread", *words, "--thread", listed["threadHandle"])
            for name, words in questions.items()
        }
    return {"listed": listed, **answers}


def holding(text):
    """Whether a process has a frame with that text."""
    return lambda process: any(
        text in each for t in process["threads"] for each in t["stringTable"]
    )


def ranked(version, folder):
    """Firefox starts and saves this one with no help from profctl."""
    settings = {"": "1", "_FEATURES": "js,stackwalk,cpu", "_FILTERS": "GeckoMain,Timer"}
    env = {f"MOZ_PROFILER_STARTUP{key}": value for key, value in settings.items()}
    with launch(version, page=(PROGRAMS / "ranked_page.html").as_uri(), env=env) as firefox:
        until(lambda: "work done" in firefox.log, "the page's work")
        page = page_process(firefox.pid).pid
        os.kill(firefox.pid, signal.SIGUSR2)
        until(lambda: "SamplerThread" not in firefox.thread_names(), "the profile")
        [saved] = (firefox.home / "Downloads").glob("profile_*.json")
        document = trimming.read(saved)
    trimming.keep_processes(document, holding("heaviest"))
    for thread in trimming.threads(document):
        if thread["pid"] == page:
            trimming.drop_frequent_markers(thread)
        else:
            trimming.keep_little(thread, markers=["NotifyObservers", "selectProfile"])
    trimming.write(document, folder / "profile.json.gz")

    named = folder / "named.json.gz"
    profctl("symbolicate", folder / "profile.json.gz", "-o", named, "--offline")
    functions = ("functions", "--limit", 0)
    everything = ask_profiler_cli(named, page, all=(*functions, "--include-idle"))
    # Firefox may repeat a thread's last running stack all through its sleep.
    document = trimming.read(named)
    for samples in (thread["samples"] for thread in trimming.threads(document)):
        cpu = samples["schema"]["threadCPUDelta"]
        samples["data"] = [row for row in samples["data"] if row[cpu : cpu + 1] != [0]]
    Path("with_cpu.json").write_text(json.dumps(document))
    with_cpu = ask_profiler_cli("with_cpu.json", page, running=functions)
    return {
        "page": page,
        "profiler-cli": {
            "cpuMs": everything["listed"]["cpuMs"],
            "self": by_name(everything["all"]["functions"], "selfSamples"),
            "total": by_name(everything["all"]["functions"], "totalSamples"),
            "self while running": by_name(with_cpu["running"]["functions"], "selfSamples"),
        },
    }


def shows_the_wait(path):
    saved = SavedProfile(path)
    asking = (t for t in saved.threads if any("askParent (" in each for each in t["stringTable"]))
    stacks = (stack for thread in asking for stack in stack_texts(thread))
    return any("pthread_cond_wait" in stack and "askParent (" in stack for stack in stacks)


def troubled(version, folder):
    """A page with one of each common fault."""
    whole, flags = Path("whole.json"), ["--features", "+memory"] if version > 128 else []
    # One time in 20, Firefox repeats a stack from just before a wait, and never sees the wait.
    for _ in range(4):
        whole.unlink(missing_ok=True)
        noted = troubles.record(version, whole, *flags)
        if shows_the_wait(whole):
            break
    document = trimming.read(whole)
    trimming.keep_processes(document, holding("rebuildIndex"))
    trimming.keep_threads(document, lambda thread: thread["name"] == "GeckoMain")
    needed = ["Reflow (sync)", "DoFlushPendingNotifications", "DOMEvent", "GCMinor", "GCSlice"]
    trimming.drop_frequent_markers(document["threads"][0])
    trimming.drop_frequent_markers(document["processes"][0]["threads"][0], but=needed)
    document.pop("counters", None)
    trimming.write(document, folder / "profile.json.gz")

    page = document["processes"][0]["threads"][0]["tid"]
    questions = {"markers": ["markers"], "network": ["network", "--limit", 0]}
    answers = ask_profiler_cli(folder / "profile.json.gz", page, **questions)
    return noted | {
        "page": page,
        "profiler-cli": {
            "markers": {each["markerName"]: each["count"] for each in answers["markers"]["byType"]},
            "requests": [[each["url"], each["phases"]] for each in answers["network"]["requests"]],
        },
    }


def private(version, folder):
    """Secrets in every place that can hold one. Of markers that are alike, one stays."""
    secrets.record(version, Path("whole.json"))
    document = trimming.read(Path("whole.json"))
    trimming.keep_processes(document, lambda process: "zq" in json.dumps(process["threads"]))
    kinds = set()
    for thread in trimming.threads(document):
        if "profctl" in thread:
            continue
        unlike = []
        for row in thread["markers"]["data"]:
            strings = [thread["stringTable"][each] for each in trimming.marker_strings(thread, row)]
            text = re.sub('base64,[^"]*', "", json.dumps([row, strings]))
            words = frozenset(re.findall("zq[a-z]+", text.lower()))
            payload = row[5] if row[5:] and row[5] else {}
            kind = (payload.get("type") or thread["stringTable"][row[0]], words)
            if kind not in kinds:
                kinds.add(kind)
                unlike.append(row)
        thread["markers"]["data"] = unlike
        if not any("zq" in each for each in thread["stringTable"]) or thread in document["threads"]:
            del thread["samples"]["data"][20:]
        else:
            thread["samples"]["data"] = thread["samples"]["data"][::4]

    def is_wanted(thread):
        if "profctl" in thread:
            return thread["name"] == "glean.dispatcher"
        return thread["name"] in ("GeckoMain", "DOM Worker") or thread["markers"]["data"]

    trimming.keep_threads(document, is_wanted)
    for process in (document, *document["processes"]):
        for counter in process.get("counters", ()):
            del counter["samples"]["data"][20:]
    trimming.write(document, folder / "profile.json.gz")
    return {}


def loop(version, folder, **conditions):
    """A page's loop of two seconds, by Firefox's samples alone unless a sampler is named."""
    noted = truth.record_js_loop(version, **conditions)
    document = trimming.read(Path("truth.json"))
    trimming.keep_processes(document, holding("timedLoop"))
    for thread in trimming.threads(document):
        trimming.drop_frequent_markers(thread)
    trimming.keep_little(document["threads"][0])
    trimming.write(document, folder / "profile.json.gz")
    return noted


def held_by_glean(engine, folder):
    """The parent's main thread waits for Glean's queue: first in a call, and then as it quits."""
    noted = glean_waits.record(Path("whole.json"), engine)
    document = trimming.read(Path("whole.json"))
    trimming.keep_processes(document, lambda process: False)
    for thread in trimming.threads(document):
        trimming.drop_frequent_markers(thread, but=["Awake"])
    trimming.write(document, folder / "profile.json.gz")
    return noted


def keep_only(document, threads, markers):
    """Those threads, and of their markers those whose names begin with one of `markers`."""
    trimming.keep_threads(document, lambda thread: thread["name"] in threads)
    for process in (document, *document["processes"]):
        process.pop("counters", None)
    for thread in trimming.threads(document):
        rows, strings = thread["markers"]["data"], thread["stringTable"]
        rows[:] = [row for row in rows if strings[row[0]].startswith(markers)]
        for row in rows:
            if row[5:] and row[5]:
                row[5].pop("stack", None)


def waking(version, folder):
    """The `power` preset without the kernel's record, while four things keep Firefox awake."""
    with restless.started(version) as (firefox, url):
        restless.keep_awake(firefox, url)
        flags = ("--preset", "power", "--sampler", "off", "--duration", "3s")
        profctl("record", firefox.pid, *flags, "-o", "whole.json")
        noted = restless.wakeups(firefox)
    document = trimming.read(Path("whole.json"))
    threads = ("GeckoMain", "DOM Worker", "Timer", "Compositor", "Renderer")
    markers = ("Awake", "setTimeout", "RefreshDriverTick", "CSS", "PostTimerEvent", "Extension")
    keep_only(document, threads, (*markers, "VsyncTimestamp", "Composite #", "DevTools"))
    trimming.write(document, folder / "profile.json.gz")
    return {"woke": noted}


def janky(version, folder):
    """A page's animation is held up by its script, then by layout, then by the renderer."""
    faults = ["smooth", "script", "smooth", "layout", "smooth", "renderer", "smooth"]
    with restless.started(version) as (firefox, url):
        profctl("start", firefox.pid, "--features", "js", "--interval", "2ms")
        stretches = restless.drop_frames(firefox, url, faults)
        profctl("stop", "-o", "whole.json")
    document = trimming.read(Path("whole.json"))
    trimming.keep_processes(document, holding("moveParticles"))
    markers = ("RefreshDriverTick", "requestAnimationFrame", "Styles", "Reflow", "ViewManager")
    markers += ("VsyncTimestamp", "Composite #", "LongTask")
    keep_only(document, ("GeckoMain", "Compositor", "Renderer"), markers)
    trimming.write(document, folder / "profile.json.gz")
    return {"stretches": stretches}


def shopped(version, bundler, folder):
    """A visit to the React app. The profile has its sources' names, and none of their code."""
    flags = ("--preset", "web-developer", "--features", "+jsallocations,-screenshots,-memory")
    with shop.served(shop.build(bundler, Path("shop").resolve())) as url:
        observed = shop.visit(version, url, "whole.json", *flags)
    document = trimming.read(Path("whole.json"))
    trimming.keep_processes(document, holding("discountFor"))
    trimming.keep_threads(document, lambda thread: thread["name"] in ("GeckoMain", "DOM Worker"))
    parent = document["threads"][0]
    requests = [name for name in parent["stringTable"] if re.match(r"Load \d+: http", name)]
    document["threads"] = [parent]
    trimming.keep_little(parent, markers=requests)
    for thread in document["processes"][0]["threads"]:
        trimming.drop_frequent_markers(
            thread, but=["DOMEvent", "RefreshDriverTick", "JS allocation"]
        )
    document.pop("sources", None)
    trimming.write(document, folder / "profile.json.gz")
    return {"url": url, "observed": observed}


SCENARIOS = {
    "timed-perf-compute": Scenario(partial(timed, "compute", "perf")),
    "timed-perf-kernel": Scenario(partial(timed, "kernel", "perf")),
    "timed-perf-waits": Scenario(partial(timed, "waits", "perf")),
    "timed-perf-bursts": Scenario(partial(timed, "bursts", "perf", milliseconds=600)),
    "timed-perf-lock": Scenario(partial(timed, "lock", "perf")),
    "timed-perf-quarter-core": Scenario(partial(timed, "memcpy", "perf", hogs=3)),
    "timed-sudo-kernel": Scenario(partial(timed, "kernel", "perf"), privileged=True),
    "timed-sudo-lock": Scenario(partial(timed, "lock", "perf"), privileged=True),
    "timed-ptrace-compute": Scenario(partial(timed, "compute", "ptrace")),
    "timed-ptrace-waits": Scenario(partial(timed, "waits", "ptrace")),
    "timed-procfs-lock": Scenario(partial(timed, "lock", "procfs", milliseconds=3000)),
    "churn-perf": Scenario(partial(timed, "churn", "perf", milliseconds=50)),
    "loop-157-loaded": Scenario(partial(loop, 157, hogs_per_core=2)),
    "loop-157-frozen": Scenario(partial(loop, 157, frozen_for=1000)),
    "kernel-157-perf": Scenario(partial(loop, 157, hogs_per_core=2, sampler="perf")),
    "kernel-157-ptrace": Scenario(partial(loop, 157, hogs_per_core=2, sampler="ptrace")),
    "held-by-glean-ptrace": Scenario(partial(held_by_glean, "ptrace")),
    "ranked-153": Scenario(partial(ranked, 153), checked_in=False),
    "ranked-157": Scenario(partial(ranked, 157)),
    "troubled-128": Scenario(partial(troubled, 128)),
    "troubled-140": Scenario(partial(troubled, 140), checked_in=False),
    "troubled-153": Scenario(partial(troubled, 153), checked_in=False),
    "troubled-157": Scenario(partial(troubled, 157)),
    "glean-157-perf": Scenario(partial(gleaning.planted, 157, "perf")),
    "glean-157-ptrace": Scenario(partial(gleaning.planted, 157, "ptrace")),
    "glean-157-launch": Scenario(partial(gleaning.launched, 157), privileged=True),
    "waking-157": Scenario(partial(waking, 157)),
    "janky-157": Scenario(partial(janky, 157)),
    "shop-157-vite": Scenario(partial(shopped, 157, "vite")),
    "shop-157-esbuild": Scenario(partial(shopped, 157, "esbuild"), checked_in=False),
    "shop-153-vite": Scenario(partial(shopped, 153, "vite"), checked_in=False),
    "shop-153-esbuild": Scenario(partial(shopped, 153, "esbuild"), checked_in=False),
    "private-157": Scenario(partial(private, 157)),
}


def record(name, folder):
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        noted = SCENARIOS[name].record(folder)
    (folder / "truth.json").write_text(json.dumps(noted, indent=1) + "\n")


if __name__ == "__main__":
    record(sys.argv[1], Path(sys.argv[2]))
