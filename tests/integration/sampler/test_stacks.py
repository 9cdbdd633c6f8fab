"""Stacks of real threads, in the places where unwinders go wrong."""

import os
import platform
import shutil
import subprocess

import pytest

from profctl.system import procfs
from support.kernel import unshare
from support.processes import running, until
from support.sampling import (
    build,
    calls,
    let_run,
    plugin,
    reaches_root,
    sampling,
    share,
    target,
    tell,
    track,
    tracks,
)
from support.tools import require


def record_busy(child, name, *flags, engine="perf"):
    with sampling(child.pid, name, engine=engine, flags=flags) as sampler:
        let_run(child.pid, 100, name)
        return track(sampler.finish(), name)


def test_33_frames_without_frame_pointers():
    with target("busy") as child:
        busy = record_busy(child, "busy")
    assert share(busy.running, reaches_root) >= 0.99
    expected = ("busy", *["descend"] * 29, "spin")
    assert share(busy.running, lambda frames: frames[3:] == expected) >= 0.95


@pytest.mark.parametrize(
    "flags",
    [("-static",), ("-no-pie",), ("-fno-omit-frame-pointer",), ("-Wl,--build-id=none",)],
    ids=" ".join,
)
def test_other_ways_to_build(flags):
    with target("busy", program=build(flags=flags)) as child:
        busy = record_busy(child, "busy")
    assert share(busy.running, reaches_root) >= 0.99
    assert share(busy.running, lambda frames: len(frames) == 34) >= 0.95


@pytest.mark.parametrize(
    ("scenario", "callers"),
    [
        ("signalled", ("signalled", "raise_signal", "in_handler")),
        ("jit", ("jit", "from_jit")),
        ("clock", ("clock_reader",)),
    ],
)
def test_signal_frames_jit_code_and_the_vdso(scenario, callers):
    with target(scenario) as child:
        found = record_busy(child, scenario)
    assert share(found.running, calls(*callers)) >= 0.99
    if scenario == "clock":
        assert "linux-vdso.so.1" in [lib["name"] for lib in found.process.libs]


def test_a_stack_cut_short_says_so_in_its_root():
    with target("huge") as child:
        huge = record_busy(child, "huge")
    assert {sample.frames[:2] for sample in huge.running} == {("(stack cut short)", "huge_frame")}


def test_libraries_loaded_later_at_the_same_address():
    first, second = plugin("first_work", 100), plugin("second_work", 100)
    with target() as child, sampling(child.pid, "plugin") as sampler:
        tell(child, f"plugin {first}")
        tell(child, f"plugin {second}")
        one, two = tracks(sampler.finish(), "plugin")
    assert share(one.running, calls("plugin", "plugin_work", "first_work")) > 0.9
    assert share(two.running, calls("plugin", "plugin_work", "second_work")) > 0.9
    assert not any("first_work" in sample.frames for sample in two.running)


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_binaries_that_are_gone_from_disk(tmp_path, fate):
    original = plugin("first_work", 100_000)
    program, library = shutil.copy(build(), tmp_path), shutil.copy(original, tmp_path)
    with target(program=program) as child:
        tell(child, f"hold {library}")
        for path in (program, library):
            os.unlink(path)
            if fate == "replaced":
                shutil.copy(plugin("second_work", 200, "-O0"), path)
        found = record_busy(child, "plugin")
    assert share(found.running, lambda frames: reaches_root(frames) and len(frames) >= 5) >= 0.99
    assert not any("second_work" in sample.frames for sample in found.running)
    (entry,) = [lib for lib in found.process.libs if lib["path"] == library]
    notes = subprocess.check_output([require("readelf"), "-n", original], text=True)
    assert f"Build ID: {entry['codeId']}\n" in notes


def test_a_binary_that_exists_only_in_another_mount_namespace(tmp_path):
    private = unshare("--map-root-user", "--mount")
    hidden = tmp_path / "hidden"
    hidden.mkdir()
    script = 'mount -t tmpfs none "$1" && cp "$2" "$1/target" && exec "$1/target" busy'
    with running([*private, "sh", "-c", script, "-", hidden, build()]) as child:
        busy = record_busy(child, "busy")
    assert not list(hidden.iterdir())
    assert share(busy.running, lambda frames: reaches_root(frames) and len(frames) == 34) >= 0.95


@pytest.mark.parametrize("engine", ["perf", "ptrace"])
@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_a_thread_that_never_runs_has_the_stack_where_it_waits(engine, flag):
    with target("sleepers,variable", 1, program=build(flags=(flag,))) as child:
        let_wait(child.pid)
        with sampling(child.pid, "sleeper", "variable", engine=engine) as sampler:
            merged = sampler.finish()
    sleeper, variable = track(merged, "sleeper"), track(merged, "variable")
    assert sleeper.notes["cpuMs"] == 0
    assert sleeper.samples == sleeper.waiting
    if platform.machine() == "x86_64":
        assert {s.frames[3:-1] for s in sleeper.waiting} == {("sleeper", "wait_for_work")}
        expected = ("variable_sleeper", "wait_in_variable_frame")
        assert {s.frames[3:-1] for s in variable.waiting} == {expected}
    assert share(sleeper.waiting + variable.waiting, reaches_root) == 1


def let_wait(pid):
    until(lambda: all(s.state == "S" for _, s in procfs.live_threads(pid)), "threads to sleep")


def test_leaf_keeps_the_top_frame():
    with target("busy") as child:
        busy = record_busy(child, "busy", "--features", "leaf")
    assert {len(sample.frames) for sample in busy.running} == {2}
    assert share(busy.running, lambda frames: frames == ("(root)", "spin")) > 0.95


@pytest.mark.parametrize(
    ("engine", "feature"),
    [("perf", "nostacksampling"), ("ptrace", "stackwalk"), ("procfs", "stackwalk")],
)
def test_without_stacks_there_is_still_cpu_time(engine, feature):
    with target("busy") as child:
        busy = record_busy(child, "busy", "--features", feature, engine=engine)
    # Whether it also waits for a core is up to the machine's other work.
    seen = {sample.frames for sample in busy.samples} - {("(root)", "(runnable)")}
    if engine != "perf":  # its counters are not read at one instant, which can leave a sliver
        seen.discard(("(root)", "(unseen wait)"))
    assert seen == {("(root)", "(running)")}
    assert busy.process.libs == [] or engine == "ptrace"  # which has the main thread's wait
    assert busy.notes["cpuMs"] > 0
    assert sum(sample.cpu for sample in busy.samples) == round(busy.notes["cpuMs"] * 1e6)
