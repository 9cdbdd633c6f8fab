"""Other users, namespaces, reused PIDs and full disks. Setting these up needs root."""

import contextlib
import ctypes
import os
import signal
import struct
import subprocess
import sys

import psutil
import pytest

from support.firefox import launch
from support.kernel import allows_perf, unshare
from support.processes import profctl, profctl_json, running, until
from support.saved import SavedProfile, leftovers
from support.tools import require

pytestmark = pytest.mark.root

NOBODY = 65534
THREADS = ("--threads", "GeckoMain,glean.dispatcher")


def assert_whole(saved, pid):
    profile = SavedProfile(saved["path"])
    assert saved["complete"] and (saved["warnings"] == [] or not allows_perf())
    assert profile.thread("GeckoMain")["pid"] == profile.thread("glean.dispatcher")["pid"] == pid
    assert profile.has_frame("crunchNumbers")


def test_another_users_process_is_refused(home):
    home.chmod(0o777)
    with running(["sleep", "600"], False) as sleeper:
        refused = profctl("start", sleeper.pid, expect=1, user=NOBODY, group=NOBODY, cwd=home)
    assert "belongs to root" in refused.stderr


def test_root_records_a_users_firefox_and_follows_no_planted_link(tmp_path):
    (tmp_path / "secret").write_text("root's own")
    with launch(157, devtools=True, user=NOBODY) as firefox:
        downloads = firefox.home / "Downloads"
        planted = downloads / f"profile_0_{firefox.pid}.json"
        planted.symlink_to(tmp_path / "secret")
        (firefox.home / ".local").mkdir(exist_ok=True)
        (firefox.home / ".local/state").symlink_to(tmp_path)
        kept_home = {"env": os.environ | {"HOME": str(firefox.home), "TMPDIR": os.environ["HOME"]}}
        for backend in ("signal", "devtools"):
            flags = ("--backend", backend, "--duration", 0.3, *THREADS, "-o", f"{backend}.json")
            assert_whole(profctl_json("record", firefox.pid, *flags, **kept_home), firefox.pid)
        assert list(downloads.iterdir()) == [planted]

        planted.unlink()
        downloads.rmdir()
        downloads.symlink_to(tmp_path)
        (tmp_path / planted.name).write_text("root's own")
        refused = profctl("start", firefox.pid, "--backend", "signal", expect=1)
        assert "cannot write to its download folder" in refused.stderr
    others = [each for each in tmp_path.iterdir() if each.stem not in ("signal", "devtools")]
    assert [each.read_text() for each in others] == ["root's own"] * 2


def test_root_runs_a_users_binary_as_that_user(home):
    home.chmod(0o777)
    source = f"""#include <stdio.h>
        #include <unistd.h>
        int main(void) {{ fprintf(fopen("{home}/ids", "w"), "%d %d", geteuid(), getuid()); }}"""
    subprocess.run(
        [require("gcc"), "-xc", "-", "-o", home / "firefox"], input=source, text=True, check=True
    )
    (home / "libxul.so").touch()
    (home / "application.ini").write_text("[App]\nVersion=157.0\nBuildID=1\n")
    os.chown(home / "firefox", NOBODY, NOBODY)
    profctl("features", "--firefox", home / "firefox")
    assert (home / "ids").read_text() == f"{NOBODY} {NOBODY}"


@pytest.mark.release
def test_firefox_in_its_own_mount_and_pid_namespaces():
    private = 'mkdir ~/Downloads && mount -t tmpfs none ~/Downloads && "$@"'
    prefix = [*unshare("--pid", "--fork", "--mount-proc"), "sh", "-c", private, "sh"]
    with launch(153, devtools=True, prefix=prefix) as sandbox:
        (row,) = [r for r in profctl_json("ps")["processes"] if sandbox.home.name in r["profile"]]
        checks = {each["name"]: each for each in profctl_json("doctor", row["pid"])["checks"]}
        assert "container" in checks["sandbox"]["detail"]
        for backend in ("signal", "devtools"):
            flags = ("--backend", backend, "--duration", 0.3, *THREADS)
            assert_whole(profctl_json("record", row["pid"], *flags), row["pid"])
        assert list((sandbox.home / "Downloads").iterdir()) == []


@contextlib.contextmanager
def sleeper_with_pid(pid):
    wanted = ctypes.c_int(pid)
    clone_args = struct.pack(
        "11Q", 0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, ctypes.addressof(wanted), 1, 0
    )
    clone3 = 435
    child = ctypes.PyDLL(None).syscall(clone3, clone_args, len(clone_args))
    if child == 0:
        os.execv("/bin/sleep", ["sleep", "600"])
    assert child == pid
    try:
        until(lambda: psutil.Process(pid).name() == "sleep", "it to exec")
        yield
        assert os.waitpid(pid, os.WNOHANG) == (0, 0), "it was signalled"
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def test_a_reused_pid_is_never_signalled():
    unshare("--pid")  # which takes the same right as choosing a PID
    with launch(157) as firefox:
        profctl("start", firefox.pid, *THREADS)
    group = firefox.pid  # the number is taken until the last of its session is reaped
    until(lambda: not any(in_session(pid, group) for pid in psutil.pids()), "the PID to be free")
    with sleeper_with_pid(firefox.pid):
        profctl("start", firefox.pid)
        assert SavedProfile(profctl_json("stop", firefox.pid)["path"]).names == {"sleep"}
        earlier = profctl_json("stop", firefox.pid)
    assert not earlier["complete"]
    assert "glean.dispatcher" in SavedProfile(earlier["path"]).names
    assert leftovers() == []


def in_session(pid, session):
    with contextlib.suppress(OSError):
        return os.getsid(pid) == session


@contextlib.contextmanager
def small_disk(folder):
    """Gives a function that fills it, and returns the filler."""
    unshare("--mount")  # which takes the same right as mounting
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m,mode=700", "none", folder], check=True)

    def fill():
        subprocess.run(["dd", "if=/dev/zero", f"of={folder}/filler", "bs=1M"], capture_output=True)
        return folder / "filler"

    try:
        yield fill
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.release
def test_a_full_disk_loses_nothing(home, tmp_path):
    with (
        launch(157) as firefox,
        small_disk(home / ".local") as fill_state,
        small_disk(firefox.home / "Downloads") as fill_downloads,
        small_disk(tmp_path / "out") as fill_output,
    ):
        filler = fill_state()
        assert "Free some space" in profctl("start", firefox.pid, expect=1).stderr
        assert ("SamplerThread" in firefox.thread_names(), leftovers()) == (False, [])
        filler.unlink()
        profctl("start", firefox.pid, *THREADS)
        for fill in (fill_downloads, fill_output):
            filler = fill()
            failed = profctl("stop", "-o", "out/p.json", expect=1)
            assert failed.stderr.count("error:") == 1
            assert "Free some space" in failed.stderr
            filler.unlink()
        assert_whole(profctl_json("stop", "-o", "out/p.json"), firefox.pid)
        assert (leftovers(), sorted(os.listdir("out"))) == ([], ["p.incomplete.json", "p.json"])


@pytest.mark.release
@pytest.mark.parametrize("backend", ["devtools", "signal"])
def test_a_full_state_disk_does_not_keep_a_profile_from_another_disk(home, backend):
    with launch(157, devtools=True) as firefox, small_disk(home / ".local") as fill:
        profctl("start", firefox.pid, "--backend", backend, *THREADS)
        fill()
        for command in ("capture", "stop"):
            profctl(command, "-o", f"{command}.json")
            fill()
            saved = SavedProfile(f"{command}.json")
            assert saved.has_frame("crunchNumbers") and "glean.dispatcher" in saved.names
        assert (leftovers(), sorted(os.listdir())) == ([], ["capture.json", "stop.json"])


def test_a_capture_says_that_the_sampler_could_not_write(home):
    spinner = [sys.executable, "-c", "while True: pass"]
    with running(spinner, handshake=False) as target, small_disk(home / ".local") as fill:
        profctl("start", target.pid)
        assert profctl_json("capture", "-o", "early.json")["complete"]
        filler = fill()

        def warnings():  # the spool's last page has room for a moment
            saved = profctl_json("capture", "-o", "late.json", "--force")
            return not saved["complete"] and saved["warnings"]

        assert "The sampler cannot write to its disk" in str(until(warnings, "a warning", 20))
        filler.unlink()
        assert "No space left" in str(profctl_json("stop", "-o", "all.json")["warnings"])


@pytest.mark.release
def test_after_two_full_disks_a_third_is_used(home, tmp_path):
    with (
        launch(157, devtools=True) as firefox,
        small_disk(home / ".local") as fill_state,
        small_disk(tmp_path / "out") as fill_output,
    ):
        profctl("start", firefox.pid, *THREADS)
        fill_state()
        filler = fill_output()
        os.truncate(filler, filler.stat().st_size - 8192)
        profctl("stop", "-o", "out/p.json", expect=1)
        fill_state()
        profctl("stop", "-o", "p.json")
        assert SavedProfile("p.json").has_frame("crunchNumbers")
        assert (leftovers(), os.listdir("out")) == ([], ["filler"])
