"""Keeping track of a process's code."""

import os

from profctl.sampler.unwind import space
from profctl.sampler.unwind.binaries import Binaries
from profctl.sampler.unwind.machines import ARCHITECTURES
from profctl.system.procfs import Mapping


def empty_space():
    return space.AddressSpace(os.getpid(), ARCHITECTURES["x86_64"], Binaries())


def test_a_new_mapping_replaces_only_what_it_covers():
    code = empty_space()
    code.add(Mapping(0x1000, 0x9000, 0, 0, 1, b"/a"))
    code.add(Mapping(0x3000, 0x4000, 0, 0, 2, b"/b"))
    code.add(Mapping(0x8000, 0xA000, 0, 0, 0, b"//anon"))
    assert [(each.start, each.end, each.offset, each.path) for each in code.mappings] == [
        (0x1000, 0x3000, 0, b"/a"),
        (0x3000, 0x4000, 0, b"/b"),
        (0x4000, 0x8000, 0x3000, b"/a"),
    ]


def test_what_is_remembered_of_addresses_is_bounded(monkeypatch):
    monkeypatch.setattr(space, "MOST_STEPS", 10)
    code = empty_space()
    assert [code.step(address)[0] for address in range(95)] == list(range(95))
    assert len(code.steps) <= 10
