"""Every binary parser, fed seeded damage: it may give up, but only in its own way."""

import contextlib
import os
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from profctl.formats.spool.records import CUT_SHORT
from profctl.sampler.perf import parsing, records
from profctl.sampler.perf.records import Purpose
from profctl.sampler.unwind.binaries import Binaries
from profctl.sampler.unwind.expressions import evaluate
from profctl.sampler.unwind.machines import ARCHITECTURES
from profctl.sampler.unwind.space import AddressSpace
from profctl.sampler.unwind.walker import MOST_FRAMES, Walker
from profctl.symbols.cfi.cursor import Cursor, Unreadable
from profctl.symbols.cfi.rules import AT_OFFSET, Cie, rule_at
from profctl.symbols.cfi.table import FrameTable
from profctl.symbols.elf import Elf
from profctl.system import procfs
from support.sampling import plugin

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=120)
X86_64 = Cie(1, -8, 16, 0x1B, True, False, bytes.fromhex("0c07089001"))
DAMAGE = st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.binary(min_size=1, max_size=8)))


def damaged(data, damage, start=0, size=None):
    result = bytearray(data)
    for where, patch in damage:
        position = start + int(where * (size or len(data)))
        result[position : position + len(patch)] = patch
    return bytes(result)


def elf_of(data):
    return Elf(lambda position, size: data[position : position + size])


@pytest.fixture(scope="module")
def library():
    return plugin("first_work", 200).read_bytes()


def rules_of(data, addresses):
    elf = elf_of(data)
    assert len(elf.text_hash()) == 16
    table = FrameTable(elf)
    return [(entry := table.entry(address)) and entry.rule(address) for address in addresses]


@pytest.mark.parametrize("part", ["headers", "sections", ".eh_frame_hdr", ".eh_frame"])
@SEEDED
@given(damage=DAMAGE, without_index=st.booleans())
def test_a_damaged_library(library, part, damage, without_index):
    elf = elf_of(library)
    text = elf.sections[".text"]
    addresses = range(text.address, text.address + text.size, 16)
    places = {"headers": (0, 700), "sections": (len(library) - 2000, 2000)}
    places |= {name: (each.offset, each.size) for name, each in elf.sections.items()}
    data = damaged(library, damage, *places[part])
    if without_index:
        data = data.replace(struct.pack("<I", 0x6474E550), bytes(4), 1)
    try:
        rules = rules_of(data, addresses)
    except Unreadable:
        assert part == "headers"
    else:
        assert damage or (any(rules) and rules == rules_of(library, addresses))


def test_a_library_cut_short_anywhere(library):
    for size in range(0, len(library), 61):
        with contextlib.suppress(Unreadable):
            assert elf_of(library[:size]).size == elf_of(library).size
            rules_of(library[:size], range(0x1000, 0x1200, 64))


@SEEDED
@given(st.binary(max_size=40), st.integers(0, 300))
def test_any_call_frame_instructions(instructions, address):
    with contextlib.suppress(Unreadable):
        assert rule_at(X86_64, Cursor(instructions), 0, address).return_register == 16


def test_call_frame_instructions():
    # push; args_size; remember; pop; restore
    code = bytes.fromhex("41 0e10 8602 2e20 42 0a 0e08 c6 41 0b")
    rules = [rule_at(X86_64, Cursor(code), 100, address) for address in (100, 101, 103, 104)]
    assert [rule.cfa_offset for rule in rules] == [8, 16, 8, 16]
    pushed = (AT_OFFSET, -16, b"")
    assert [rule.saved.get(6) for rule in rules] == [None, pushed, None, pushed]


@SEEDED
@given(st.binary(max_size=30))
def test_any_expression(expression):
    with contextlib.suppress(Unreadable):
        assert 0 <= evaluate(expression, lambda n: n, lambda address: address, 1, 2, 3) < 1 << 64


@pytest.mark.parametrize(("pc", "cfa"), [(0x1020, 1008), (0x102B, 1016)])
def test_the_expression_for_a_plt_stub(pc, cfa):
    expression = bytes.fromhex("7708 8000 3f 1a 3b 2a 33 24 22")
    assert evaluate(expression, {7: 1000, 16: pc}.get, int) == cfa


def test_an_expression_that_loops_is_given_up():
    with pytest.raises(Unreadable, match="does not end"):
        evaluate(bytes.fromhex("2ffdff"), int, int)


def record(kind, flags, body):
    return struct.pack("=IHH", kind, flags, 8 + len(body)) + body


IDS = struct.pack("=IIQ", 5, 6, 777)
RECORDS = (
    record(parsing.SWITCH, parsing.SWITCHED_OUT, IDS)
    + record(parsing.NAME, 0, IDS[:8] + b"glean\0\0\0" + IDS)
    + record(parsing.FORK, 0, struct.pack("=IIIIQ", 5, 5, 6, 5, 777) + IDS)
    + record(parsing.MAPPING, 0, IDS[:8] + bytes(56) + b"/lib.so\0" + IDS)
    + record(parsing.LOST, 0, struct.pack("=QQ", 0, 12) + IDS)
    + record(parsing.SAMPLE, 0, IDS + struct.pack("=QQQQ16sQ", 2, 11, 22, 16, b"stack...", 8))
)


@SEEDED
@given(DAMAGE, st.integers(0, len(RECORDS)), st.sampled_from([0, 2]))
def test_damaged_perf_records(damage, size, registers):
    found = []
    data = memoryview(damaged(RECORDS, damage)[:size])
    used, _ = parsing.Parser(Purpose.LIVES, registers).parse(data, 0, found)
    assert 24 * len(found) <= used <= size


def test_perf_records():
    found, parser = [], parsing.Parser(Purpose.LIVES, 2)
    assert parser.parse(memoryview(RECORDS), 0, found) == (len(RECORDS), 777)
    assert found[:3] == [
        records.Switch(777, 6, True, False),
        records.Name(777, 6, 5, "glean", False),
        records.Birth(777, 6, 5, 5),
    ]
    assert found[3].mapping.path == b"/lib.so"
    assert found[4] == records.Lost(777, 0, Purpose.LIVES, 12, 777)
    assert found[5] == records.Sample(777, 6, Purpose.LIVES, (11, 22), b"stack...", 16)


@pytest.fixture(scope="module")
def own_space():
    space = AddressSpace(os.getpid(), ARCHITECTURES[os.uname().machine], Binaries())
    space.refresh()
    return space


@SEEDED
@given(st.randoms(use_true_random=True), st.integers(0, 1 << 32), st.booleans())
def test_a_stack_of_rubbish_ends_the_walk(own_space, random, seed, all_registers):
    random.seed(seed)
    architecture, base = own_space.architecture, 0x7F0000000000

    def word():
        code = random.choice(own_space.mappings)
        near = base + 8 * random.randrange(80)
        return random.choice([random.randrange(code.start, code.end), near, random.getrandbits(64)])

    known = range(33) if all_registers else (architecture.sp, architecture.pc)
    layout = {number: number for number in known}
    walker = Walker(architecture)
    for _ in range(3):
        registers = [base if number == architecture.sp else word() for number in range(33)]
        copy = struct.pack("64Q", *(word() for _ in range(64)))[: random.randrange(513)]
        stack = walker.walk(own_space, layout, registers, copy)
        assert 1 <= len(stack) - (stack[0] == CUT_SHORT) <= MOST_FRAMES


def test_a_thread_that_is_gone_reads_as_nothing():
    assert procfs.stat(0, 0) is procfs.cpu_time(0, 0) is None
    assert procfs.code_mappings(0) == procfs.thread_ids(0) == procfs.status(0, "Uid") == []
