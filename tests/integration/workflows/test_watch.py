"""`watch`, on a small event loop whose stalls have a known length."""

import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from support.processes import PROFCTL, profctl, profctl_json, running, until
from support.sampling import build, sampler_of, tell, track
from support.saved import leftovers
from support.stalling import watching

QUICK = ("--before", "300ms", "--after", "100ms", "--cooldown", "0")


@pytest.fixture
def loop():
    with running([build("event_loop")]) as child:
        yield child


def begin(loop, line):
    print(line, file=loop.stdin, flush=True)


@pytest.mark.parametrize("engine", ["perf", "ptrace"])
def test_each_stall_is_captured_with_its_function_and_only_its_window(loop, engine):
    with watching(loop.pid, "--on", "stall:300ms", "--sampler", engine, *QUICK) as watch:
        for name in ("spin", "block"):
            tell(loop, f"{name} 20")
            earlier = time.monotonic_ns()
            until(lambda: time.monotonic_ns() > earlier + 600e6, "twice --before")  # noqa: B023
            tell(loop, f"{name} 600")
            ended = time.monotonic_ns()
            found = watch.next()
            has_stacks = engine == "perf" or name == "block"  # polling sees only where it waits
            assert found["stall"]["function"] == (name if has_stacks else None)
            main = track(found["path"], "event_loop")
            ((start, _, data),) = main.markers("Trigger")
            assert data["name"] == "stall:300ms"
            assert earlier < main.samples[0].time < start < ended
            assert (found["complete"], found["warnings"]) == (True, [])
            tell(loop, "lock 100")  # which must not be taken for its wait for events
        assert watch.finish() == []
    assert leftovers() == []


@pytest.mark.perf
def test_cpu_memory_and_a_crash(loop):
    # A tiny share, since the worker gets only what other programs leave.
    triggers = ("--on", "cpu:1%:500ms", "--on", "memory:200MiB,exit")
    with watching(loop.pid, *triggers, *QUICK) as watch:
        tell(loop, "work 1200")
        assert watch.next()["cause"] == "spin in event_loop"
        tell(loop, "grow 300")
        while (found := watch.next())["kind"] != "memory":
            assert found["kind"] == "cpu"  # more of the work, or the growing
        grown = float(found["what"].split()[2])  # by now the worker has ended
        assert 200 <= grown <= psutil.Process(loop.pid).memory_info().rss / 2**20 + 0.1
        begin(loop, "crash")
        (crash,) = (each for each in watch.finish(interrupt=False) if each["kind"] != "cpu")
    assert (crash["kind"], crash["what"]) == ("exit", "was killed by SIGSEGV")
    caveats = profctl_json("report", crash["path"])["caveats"]
    assert {"kind": "process_ended", "text": "The target was killed by SIGSEGV."} in caveats
    assert leftovers() == []


@pytest.mark.perf
def test_a_clean_exit_is_no_event_but_a_hang_that_is_killed_is(loop):
    with running([build("event_loop")]) as other, watching(other.pid, "--on", "exit") as watch:
        begin(other, "exit 0")
        assert watch.finish(interrupt=False) == []
    with watching(loop.pid, "--on", "stall:100ms") as watch:
        begin(loop, "spin 60000")
        until(lambda: psutil.Process(loop.pid).cpu_times().user > 0.5, "the hang")
        loop.kill()
        (hang,) = watch.finish(interrupt=False)
    assert hang["stall"]["function"] == "spin"
    assert f"(PID {loop.pid}) was killed by SIGKILL." in watch.said


def test_a_suspended_process_does_not_stall(loop):
    with watching(loop.pid, "--on", "stall:300ms", *QUICK) as watch:
        for frozen in ([loop.pid], [loop.pid, sampler_of(loop.pid).pid]):
            began, processes = time.monotonic(), list(map(psutil.Process, frozen))
            begin(loop, "spin 100")
            for process in processes:
                process.suspend()
            until(lambda: time.monotonic() > began + 0.8, "a stall's length")  # noqa: B023
            for process in processes:
                process.resume()
            assert loop.stdout.readline() == "done\n"
        tell(loop, "block 400")
        assert watch.next()["stall"]["function"] == "block"
        assert watch.finish() == []


def test_the_line_the_program_and_the_bounds(loop):
    Path("hook it").write_text('#!/bin/sh\ncp "$2" "$1"; echo copied\n')
    Path("hook it").chmod(0o755)
    flags = ["--on", "stall:100ms", "--after", "0", "--exec", "'./hook it' 'copy; $x'"]
    command = [*PROFCTL, "watch", loop.pid, "-o", "new/a b", "--max", "1", *flags]
    with running(command, handshake=False, stderr=subprocess.PIPE) as watch:
        next(line for line in watch.stderr if line.startswith("Watching"))
        tell(loop, "block 300")
        (line,), said = watch.stdout.readlines(), watch.stderr.read()
    (saved,) = Path("new/a b").iterdir()
    assert f"event_loop (pid {loop.pid}) stalled for " in line
    assert line.endswith(f" ms: block, blocked  {saved}\n")
    assert (watch.wait(), "copied" in said) == (0, True)
    assert Path("copy; $x").read_bytes() == saved.read_bytes()

    size = saved.stat().st_size
    full = profctl("watch", loop.pid, "-o", "new/a b", "--max-size", size, expect=2)
    assert "already holds" in full.stderr
    with watching(loop.pid, *flags[:4], "--max-size", size * 5 // 2, folder="new/a b") as watch:
        tell(loop, "block 300")
        assert len(watch.finish(interrupt=False)) == 1
        assert "may not fit in --max-size" in watch.said


def test_after_a_kill_stop_tidies_up(loop):
    with watching(loop.pid) as watch:
        watch.process.kill()
        watch.finish(interrupt=False, expect=-signal.SIGKILL)
    tell(loop, "spin 600")
    assert profctl_json("stop")["complete"]
    assert leftovers() == []


@pytest.mark.parametrize("fault", ["folder", "sampler"])
def test_a_failure_keeps_the_recording_and_says_so(loop, fault):
    with watching(loop.pid, "--on", "stall:100ms", "--threads", "other", *QUICK) as watch:
        Path("captures").rmdir() if fault == "folder" else sampler_of(loop.pid).kill()
        tell(loop, "spin 300")
        watch.finish(interrupt=False, expect=1)
    assert "`profctl stop` saves it" in watch.said
    assert profctl_json("stop")["threads"]
    assert leftovers() == []


@pytest.mark.perf
def test_stacks_show_where_each_thread_is_now(loop):
    tell(loop, "work 60000")
    begin(loop, "block 60000")
    worker, main = profctl_json("threads", loop.pid, "--stacks")["threads"]
    assert "spin" in [frame["function"] for frame in worker["stack"]]
    functions = [frame["function"] for frame in main["stack"]]
    assert functions[functions.index("block") :][:3] == ["block", "handle", "main"]
    assert main["waits_for"] == "timer"
    assert "    block (event_loop)\n" in profctl("threads", loop.pid, "--stacks").stdout
