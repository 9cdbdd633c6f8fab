"""What a wait was for and who ended it, against what the target is known to do."""

import os
import resource
import subprocess
import sys

import pytest

from profctl.system import procfs
from support.processes import PROFCTL, PROGRAMS, profctl, profctl_json, running, until
from support.sampling import calls, let_run, share, target, tell, track, tracks
from support.saved import SavedProfile
from support.truth import timed_thread, waited

BOTH_USERS = pytest.mark.parametrize("root", [False, pytest.param(True, marks=pytest.mark.root)])


@BOTH_USERS
def test_short_waits_have_their_own_stacks(root):
    _, thread = timed_thread("bursts", 300)
    assert waited(thread, caller="sleep_1_ms", object="timer") > 0
    assert SavedProfile("truth.json").meta["profctl"]["samplerPrivileged"] == root
    if root:
        assert waited(thread, woken_by="(interrupt)") > 0


@BOTH_USERS
def test_a_locks_holder_is_the_waker(root):
    _, thread = timed_thread("lock", 500)
    assert {wait["woken_by"] for wait in thread["waits"] if wait["ms"] > 5} <= {"holder", None}
    assert waited(thread, caller="take_lock", woken_by="holder") > 0
    assert any((wait["object"] or "").startswith("lock 0x") for wait in thread["waits"])


@BOTH_USERS
def test_a_stall_in_a_lock_leads_to_the_thread_that_held_it(root):
    with running([sys.executable, PROGRAMS / "held_lock.py"]) as child:
        profctl("start", child.pid, "--threads", "*", "--sampler", "perf")
        [(holder, _)] = tell(child, "")
        profctl("stop", child.pid, "-o", "out.json")
    stall = profctl_json("report", "out.json")["stalls"][0]
    lock = stall["waiting_for"]
    assert (stall["state"], lock["kind"], lock["tid"]) == ("blocked", "lock", holder)
    assert lock["state"] in ("running", "runnable")


@pytest.mark.perf
def test_a_file_and_its_bytes():
    script = """if 1:
        import os, sys
        print("ready", flush=True)
        input()
        with open("stored", "wb", buffering=0) as file:
            for _ in range(8):
                file.write(bytes(1 << 20))
                os.fsync(file.fileno())
        os.write(1, b"done\\n")
        input()"""
    with running([sys.executable, "-c", script], cwd=os.getcwd()) as child:
        profctl("start", child.pid, "--threads", "*")
        tell(child, "")
        profctl("stop", child.pid, "-o", "out.json")
        pipe = os.readlink(f"/proc/{child.pid}/fd/0")
    (thread,) = profctl_json("report", "out.json")["threads"]
    moved = (thread["bytes_read"], thread["bytes_written"], thread["bytes_exact"])
    assert moved == (1, (8 << 20) + 5, True)
    assert waited(thread, object=pipe) > 0
    if subprocess.check_output(["stat", "-fc", "%T", "."]) != b"tmpfs\n":
        assert [file["path"] for file in thread["activity"]["files"]] == [os.path.abspath("stored")]


WAITS = {
    "pipe:{}/caf\ufffd": "os.mkfifo(b'caf\\xe9'); os.read(os.open(b'caf\\xe9', os.O_RDWR), 1)",
    "pipe:{}/fifo": "os.mkfifo('fifo'); open('fifo')",
    "lock {}/file": "[fcntl.flock(f, fcntl.LOCK_EX) for f in (open('file', 'w'), open('file'))]",
    "socket:[": "(pair := socket.socketpair())[0].recv(1)",
}


@pytest.mark.parametrize("expected", WAITS)
def test_other_waits_are_not_disk_time(expected):
    script = f"import fcntl, os, socket; print('ready', flush=True); {WAITS[expected]}"
    with running([sys.executable, "-c", script]) as child:
        until(lambda: procfs.system_call(child.pid, child.pid), "the wait")
        profctl("record", child.pid, "--threads", "*", "--duration", "0.1s", "-o", "out.json")
    (thread,) = profctl_json("report", "out.json")["threads"]
    assert thread["waits"][0]["object"].startswith(expected.format(os.getcwd()))
    assert thread["activity"]["disk_ms"] == 0


def test_a_wait_for_a_cpp_static_is_blocked():
    script = """if 1:
        import ctypes, threading
        acquire, guard = ctypes.CDLL("libstdc++.so.6")["__cxa_guard_acquire"], (ctypes.c_long * 1)()
        (holder := threading.Thread(target=acquire, args=[guard])).start()
        holder.join()
        print("ready", flush=True)
        acquire(guard)"""
    with running([sys.executable, "-c", script]) as child:
        until(lambda: procfs.system_call(child.pid, child.pid), "the wait")
        profctl("record", child.pid, "--threads", "*", "--duration", "0.1s", "-o", "out.json")
    (thread,) = profctl_json("report", "out.json")["threads"]
    assert thread["states_ms"]["blocked"] == thread["waiting_ms"] > 0


@pytest.mark.perf
@BOTH_USERS
def test_an_application_that_waits_for_glean_is_named(root):
    with running([sys.executable, PROGRAMS / "glean_app.py"]) as app:
        profctl("start", app.pid, "--threads", "glean.dispatcher")
        for _ in range(10):
            tell(app, 100)
        profctl("stop", app.pid, "-o", "glean.json")
    (thread,) = profctl_json("report", "glean.json", "--threads", "dispatcher")["threads"]
    (waiter,) = thread["activity"]["waited_for_by"]
    assert waiter["tid"] == app.pid
    text = profctl("report", "glean.json", "--threads", "dispatcher", "--limit", 10).stdout
    assert " for it, in " in text


@pytest.mark.root
def test_kernel_time_has_its_user_frame_without_stack_walking():
    _, thread = timed_thread("kernel", 300, "--features", "leaf")
    assert any(each["name"].split("_")[-1] == "read" for each in thread["functions"])
    assert "(kernel)" not in thread["stackless_ms"]


@pytest.mark.perf
def test_auto_falls_back_when_descriptors_run_out():
    needed_to_attach = (2 * 201 + 8) * os.cpu_count() + 64

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed_to_attach + 100,) * 2)

    with target("sleepers", 200) as child:
        started = profctl("start", child.pid, "--threads", "sleeper", preexec_fn=limit)
        listed = profctl("stop", child.pid, "-o", "out.json").stdout.splitlines()
    assert "sampler (ptrace)" in started.stdout and "open files" in started.stderr
    assert sum(bool(each.waiting) for each in tracks("out.json", "sleeper")) == 200
    assert len(listed) <= 20
    assert sum("sleeper (200)" in line for line in listed) == 1


@pytest.mark.perf
@pytest.mark.root
def test_under_plain_sudo_a_recording_is_the_callers(home, tmp_path):
    above = [each for each in tmp_path.parents if each.name.startswith(("pytest-", "popen-"))]
    for folder in (home, *above, tmp_path):
        folder.chmod(0o755)
    for folder in (home, tmp_path):
        os.chown(folder, 65534, 65534)
    sudo = {"env": os.environ | {"SUDO_UID": "65534", "SUDO_GID": "65534"}}
    nobody = {"user": 65534, "group": 65534, "extra_groups": []}
    spinner = [sys.executable, "-c", "print('ready', flush=True)\nwhile True: pass"]
    with running(spinner, **nobody) as child:
        profctl("start", child.pid, "--threads", "*", **sudo)
        let_run(child.pid, 50)
        profctl("stop", "-o", "own.json", **nobody)
    launched = subprocess.check_output([*PROFCTL, "run", "-o", "run.json", "--", "id"], **sudo)
    assert launched.startswith(b"uid=65534(nobody) gid=65534") and b"root" not in launched
    with target("busy") as roots:
        profctl("record", roots.pid, "--threads", "busy", "--duration=0.2s", "-o", "x.json", **sudo)
    assert share(track("x.json", "busy").running, calls("descend")) > 0.9
    assert {os.stat(name).st_uid for name in ("own.json", "run.json", "x.json")} == {65534}
