"""The unwinder for aarch64 beside libgcc's, under qemu-user."""

import os
import subprocess

import pytest

from profctl.formats.spool.records import CUT_SHORT
from profctl.sampler.unwind.binaries import Binaries
from profctl.sampler.unwind.machines import ARCHITECTURES
from profctl.sampler.unwind.space import AddressSpace
from profctl.sampler.unwind.walker import Walker
from profctl.system.procfs import Mapping
from support.sampling import build
from support.tools import require


def captured_on_aarch64(scenario, flags):
    program = build("sampler_capture", flags, "aarch64-linux-gnu-gcc")
    command = [require("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", program, scenario]
    registers, frames, stack, *maps = subprocess.check_output(command, text=True).splitlines()
    space = AddressSpace(os.getpid(), ARCHITECTURES["aarch64"], Binaries())
    for addresses, rights, offset, _, inode, *path in map(str.split, maps):
        if "x" in rights and int(inode):
            start, end = (int(word, 16) for word in addresses.split("-"))
            space.add(Mapping(start, end, int(offset, 16), 0, int(inode), path[0].encode()))
    numbers = ([int(word, 16) for word in line.split()] for line in (registers, frames))
    return space, *numbers, bytes.fromhex(stack)


@pytest.mark.parametrize("scenario", ["qsort", "signal"])
@pytest.mark.parametrize(
    "flags",
    [(), ("-fomit-frame-pointer",), ("-mbranch-protection=standard",)],
    ids=lambda flags: " ".join(flags) or "plain",
)
def test_aarch64_gives_the_frames_of_backtrace(monkeypatch, scenario, flags):
    space, registers, expected, stack = captured_on_aarch64(scenario, flags)
    if scenario == "signal":
        # The kernel's trampoline is in the vDSO, and qemu's in a page that has gone with it.
        read, trampoline = space.read, bytes.fromhex("681180d2010000d4")
        monkeypatch.setattr(
            space, "read", lambda a, n: trampoline if a == expected[2] else read(a, n)
        )
    walker = Walker(space.architecture)
    for _ in range(2):
        found = walker.walk(space, space.architecture.perf_layout, registers, stack)
        assert len(found) >= 12
        assert found[:-1] == tuple(map(space.frame, reversed(expected[1:])))


def test_aarch64_with_only_the_two_registers_of_a_waiting_thread():
    space, registers, expected, stack = captured_on_aarch64("qsort", ())
    walker = Walker(space.architecture)
    found = walker.walk(space, {31: 31, 32: 32}, registers, stack)
    assert found[:-1] == tuple(map(space.frame, reversed(expected[1:])))
    assert walker.walk(space, {31: 31, 32: 32}, registers, stack[:64])[0] == CUT_SHORT
