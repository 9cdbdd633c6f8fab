"""After each fault: one clear message, nothing left running, no stale state, nothing lost."""

import contextlib
import errno
import itertools
import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from support import forking
from support.firefox import launch
from support.processes import (
    PROFCTL,
    is_gone,
    page_process,
    profctl,
    profctl_json,
    until,
)
from support.saved import SavedProfile, leftovers

THREADS = ("--threads", "GeckoMain,glean.dispatcher")


def forked(*arguments, hook=None):
    """A command's exit status, and all that it printed. `hook` sees each of its audit events."""
    done = forking.run(list(map(str, arguments)), hook)
    assert "has a bug" not in done.stderr
    return done.returncode, done.stdout + done.stderr


def dying_at(step, number):
    """Sends itself a signal just before its nth change to the world."""
    steps = itertools.count()

    def hook(event, arguments):
        changes = event in ("os.rename", "os.link", "subprocess.Popen", "socket.connect")
        removes = event == "os.remove" and ".json" in str(arguments[0])
        if (changes or removes) and next(steps) == step:
            (Path.home() / "died").touch()
            os.kill(os.getpid(), number)

    return hook


def has_died():
    try:
        (Path.home() / "died").unlink()
    except FileNotFoundError:
        return False
    return True


def assert_whole(path):
    profile = SavedProfile(path)
    assert profile.meta["profctl"]["incomplete"] == []
    assert "profctl" not in profile.thread("GeckoMain")
    assert "glean.dispatcher" in profile.names
    Path(path).unlink()


def assert_tidy(firefox):
    assert "SamplerThread" not in firefox.thread_names()
    assert psutil.Process(firefox.pid).status() != psutil.STATUS_STOPPED
    assert list((firefox.home / "Downloads").iterdir()) == []
    assert leftovers() == []


def once_signalled(action):
    """A hook that acts as soon as Firefox's first write has appeared."""

    def hook(event, arguments):
        if event == "os.rename" and ".first-" in str(arguments[1]):
            action(Path(arguments[0]))

    return hook


def is_whole_json(file):
    with contextlib.suppress(ValueError):
        return json.load(file)


# Each step takes a whole recording, so only the backend that needs no set-up is in the quick tier.
each_way_to_die = pytest.mark.parametrize(
    ("backend", "number"),
    [
        ("signal", signal.SIGKILL),
        pytest.param("signal", signal.SIGINT, marks=pytest.mark.release),
        pytest.param("devtools", signal.SIGKILL, marks=pytest.mark.release),
        pytest.param("devtools", signal.SIGINT, marks=pytest.mark.release),
    ],
)


@pytest.fixture(scope="class")
def firefox():
    with launch(157, devtools=True) as firefox:
        yield firefox


class TestOneFirefox:
    @pytest.mark.release
    @each_way_to_die
    def test_start_dies_at_each_step(self, firefox, backend, number):
        begin = ("start", firefox.pid, *THREADS, "--backend", backend)
        for step in itertools.count():
            forked(*begin, hook=dying_at(step, number))
            died = has_died()
            status, printed = forked(*begin)
            assert status == 0 or "already being recorded" in printed
            status, printed = forked("stop", "-o", "p.json", "--no-symbols", "--timeout", 60)
            assert status == 0, (step, printed)
            assert "profctl" not in SavedProfile("p.json").thread("GeckoMain")
            Path("p.json").unlink()
            assert_tidy(firefox)
            if not died:
                break
        assert step > 3

    @each_way_to_die
    def test_stop_dies_at_each_step(self, firefox, backend, number):
        older = firefox.home / f"Downloads/profile_0_{firefox.pid}.json"
        stop = ("stop", firefox.pid, "-o", "p.json", "--no-symbols", "--force")
        for step in itertools.count():
            assert forked("start", firefox.pid, *THREADS, "--backend", backend)[0] == 0
            older.write_text("older")
            forked(*stop, hook=dying_at(step, number))
            died = has_died()
            status, printed = forked(*stop)
            assert status == 0 or "already saved" in printed or "not being" in printed, printed
            assert_whole("p.json")
            assert older.read_text() == "older", step
            older.unlink()
            assert_tidy(firefox)
            if not died:
                break
        assert step > 5

    @pytest.mark.release
    def test_capture_dies_at_each_step(self, firefox):
        saving = (firefox.pid, "--no-symbols", "--force", "--timeout", 3, "-o")
        for step in itertools.count():
            assert forked("start", firefox.pid, *THREADS, "--backend", "signal")[0] == 0
            forked("capture", *saving, "early.json", hook=dying_at(step, signal.SIGKILL))
            died, was_off = has_died(), "SamplerThread" not in firefox.thread_names()
            status, printed = forked("stop", *saving, "p.json")
            assert status == 0, (step, printed)
            saved = SavedProfile("p.json")
            assert "profctl" not in saved.thread("GeckoMain"), (step, printed)
            gaps = saved.meta["profctl"]["incomplete"]
            assert len(gaps) <= 1 and all("capture" in each for each in gaps), (step, gaps)
            assert gaps or not was_off, step
            if "begins at the last capture" in str(gaps):
                assert_whole("early.json")
            assert_tidy(firefox)
            if not died:
                break
        assert step > 5

    def test_two_starts_and_two_stops_race(self, firefox):
        def race(*commands):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            rivals = [subprocess.Popen([*PROFCTL, *map(str, each)], **pipes) for each in commands]
            results = sorted((each.communicate()[0], each.returncode)[::-1] for each in rivals)
            assert [status for status, _ in results] == [0, 1], results
            return results[1][1]

        begin = ("start", firefox.pid, *THREADS)
        assert "already being recorded" in race(begin, begin)
        lost = race(("stop", firefox.pid, "-o", "a.json"), ("stop", firefox.pid, "-o", "b.json"))
        assert lost.count("error:") == 1
        (path,) = Path().iterdir()
        assert_whole(path)
        assert_tidy(firefox)

    def test_frozen_before_during_and_after_the_dump(self, firefox):
        process = psutil.Process(firefox.pid)

        def freeze(*_):
            process.suspend()
            until(lambda: process.status() == psutil.STATUS_STOPPED, "it to freeze")

        freeze()
        assert "kill -CONT" in profctl("start", firefox.pid, expect=1).stderr
        process.resume()
        profctl("start", firefox.pid, *THREADS, "--backend", "signal")
        freeze()
        assert "kill -CONT" in profctl("stop", "-o", "frozen.json", expect=1).stderr
        assert "glean.dispatcher" in SavedProfile("frozen.incomplete.json").names
        process.resume()
        stop = ("stop", "-o", "p.json", "--timeout", 3)
        status, printed = forked(*stop, hook=once_signalled(freeze))
        assert (status, printed.count("error:")) == (1, 1)
        assert SavedProfile("p.incomplete.json").meta["profctl"]["incomplete"]
        process.resume()

        def freeze_when_collected(event, arguments):
            if event == "os.remove" and "Downloads" in str(arguments[0]):
                freeze()

        assert forked(*stop[:3], hook=freeze_when_collected)[0] == 0
        process.resume()
        assert_whole("p.json")
        assert_tidy(firefox)

    @pytest.mark.parametrize(
        "damage",
        [
            '{"version": 1, "target": 3}',
            *(pytest.param(each, marks=pytest.mark.release) for each in ("", "\0\0\0", "[]")),
        ],
    )
    def test_a_damaged_state_loses_nothing(self, firefox, home, damage):
        forked("start", firefox.pid, *THREADS)
        (state,) = home.glob(".local/state/profctl/recordings/*/state.json")
        state.write_text(damage)
        assert "damaged" in forked("status")[1]
        assert forked("start", firefox.pid)[0] == 1
        assert "damaged" in forked("stop", "-o", "p.json")[1]
        assert_whole("p.json")
        assert_tidy(firefox)

    def test_an_output_that_cannot_be_written_keeps_the_recording(self, firefox):
        profctl("start", firefox.pid, *THREADS, "--backend", "signal")
        profctl("stop", "-o", "missing/p.json", expect=2)
        if os.geteuid() != 0:
            Path("closed").mkdir(0o500)
            profctl("stop", "-o", "closed/p.json", expect=2)
            (firefox.home / "Downloads").chmod(0o500)
            assert "would be lost" in profctl("stop", expect=1).stderr
            (firefox.home / "Downloads").chmod(0o700)
        assert "SamplerThread" in firefox.thread_names()

        def small_files_only():
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

        failed = profctl("stop", "-o", "p.json", expect=1, preexec_fn=small_files_only)
        assert os.strerror(errno.EFBIG) in failed.stderr
        assert "is kept in" in failed.stderr
        profctl("stop", "-o", "p.json")
        assert_whole("p.json")
        assert_tidy(firefox)

    def test_without_home_or_a_runtime_folder(self, firefox, home):
        bare = {"env": {"TMPDIR": str(home)}}
        profctl("start", firefox.pid, *THREADS, **bare)
        profctl("stop", firefox.pid, "-o", "p.json", **bare)
        assert_whole("p.json")
        assert_tidy(firefox)

    @pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGTERM])
    @pytest.mark.release
    def test_two_firefoxes_at_once_and_one_dies(self, firefox, number):
        with launch(153) as second:
            assert "Several Firefoxes" in profctl("start", expect=2).stderr
            for each in (firefox, second):
                profctl("start", each.pid, *THREADS)
            assert "Several are being recorded" in profctl("stop", expect=2).stderr
            os.kill(second.pid, number)
            second.process.wait()
            assert "left a recording" in profctl("stop", "-o", "first.json").stderr
            saved = profctl_json("stop", second.pid)
        assert not saved["complete"]
        assert "It exited before it was saved" in " ".join(saved["warnings"])
        assert SavedProfile(saved["path"]).thread("glean.dispatcher")["pid"] == second.pid
        assert SavedProfile("first.json").thread("glean.dispatcher")["pid"] == firefox.pid
        assert_whole("first.json")
        assert_tidy(firefox)


@pytest.mark.parametrize("when", ["during", pytest.param("after", marks=pytest.mark.release)])
def test_firefox_is_killed_around_the_dump(when):
    with launch(157) as firefox:
        process = psutil.Process(firefox.pid)
        profctl("start", firefox.pid, *THREADS)

        def kill(*_):
            process.kill()
            until(lambda: is_gone(process), "it to die")

        def kill_after_the_first_write(path):
            with path.open("rb") as first:
                path.rename(path.with_name("kept"))  # or the second write could overtake the test
                until(lambda: first.seek(0) or is_whole_json(first), "the first write")
            kill()
            path.with_name("kept").rename(path)

        def kill_when_collected(event, arguments):
            if event == "os.remove" and "Downloads" in str(arguments[0]):
                kill()

        if when == "during":  # a frozen child holds back the second write
            page_process(process.pid).suspend()
        hook = (
            once_signalled(kill_after_the_first_write) if when == "during" else kill_when_collected
        )
        status, printed = forked("stop", "-o", "p.json", hook=hook)
        assert list((firefox.home / "Downloads").iterdir()) == []
    profile = SavedProfile("p.json")
    assert (status, leftovers()) == (0, [])
    assert ("parent process only" in printed) == (when == "during")
    assert "profctl" not in profile.thread("GeckoMain")
    assert "glean.dispatcher" in profile.names
