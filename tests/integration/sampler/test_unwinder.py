"""The unwinder beside independent ones: gdb's and readelf's."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from profctl.sampler.unwind.binaries import Binaries
from profctl.sampler.unwind.machines import ARCHITECTURES
from profctl.sampler.unwind.space import AddressSpace
from profctl.sampler.unwind.walker import Walker
from profctl.symbols.cfi import rules
from profctl.symbols.cfi.table import FrameTable
from profctl.symbols.elf import Elf
from profctl.system import procfs
from support.processes import running, until
from support.sampling import let_run
from support.tools import require

ON_X86_64 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="names its registers")
REGISTERS = ["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"]
REGISTERS += [*(f"r{number}" for number in range(8, 16)), "ra"]

BUSY_IN_LIBRARIES = """
import ctypes, hashlib, json, os, zlib
libc = ctypes.CDLL(None)
libc.prctl(0x59616D61, ctypes.c_long(-1))  # PR_SET_PTRACER, for machines with Yama
data = os.urandom(20000)
def compare(a, b):
    zlib.compress(data)
    json.dumps([[list(range(3000))]])
    hashlib.pbkdf2_hmac("sha256", b"a", b"b", 1000)
    return 0
print("ready", flush=True)
callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
while True:
    libc.qsort(ctypes.create_string_buffer(64), 64, 1, callback)
"""
GDB_SCRIPT = """
set backtrace past-main on
set $number = 0
while $number < 25
  echo \\nREGISTERS\\040
  printf "%lx %lx %lx %lx %lx %lx %lx %lx ", $rax, $rdx, $rcx, $rbx, $rsi, $rdi, $rbp, $rsp
  printf "%lx %lx %lx %lx %lx %lx %lx %lx %lx\\n", $r8, $r9, $r10, $r11, $r12, $r13, $r14, $r15, $pc
  eval "dump binary memory stack-%d $rsp {top}", $number
  frame apply all -q printf "FRAME %lx\\n", $pc
  stepi 23
  set $number = $number + 1
end
"""


@ON_X86_64
def test_same_frames_as_gdb_in_python_libffi_zlib_and_openssl(tmp_path):
    with running([sys.executable, "-c", BUSY_IN_LIBRARIES]) as child:
        let_run(child.pid, 20)
        child.send_signal(signal.SIGSTOP)
        until(lambda: procfs.stat(child.pid, child.pid).state == "T", "the target to stop")
        top = re.search(r"-(\w+) .*\[stack\]", Path(f"/proc/{child.pid}/maps").read_text())[1]
        (tmp_path / "script").write_text(GDB_SCRIPT.format(top=f"0x{top}"))
        # Without debug files, gdb shows no inlined or tail calls.
        options = ["-iex", "set debug-file-directory /none", "-iex", "set debuginfod enabled off"]
        options += ["-ex", "handle SIGSTOP nostop nopass", "-x", "script"]
        command = [require("gdb"), "-nx", "-batch", "-p", str(child.pid), *options]
        moments = subprocess.run(command, capture_output=True, text=True).stdout.split("REGISTERS")
        space = AddressSpace(child.pid, ARCHITECTURES["x86_64"], Binaries())
        space.refresh()
        walker = Walker(space.architecture)  # one for all, so that its reuse is checked too
        assert len(moments) == 26
        for number, moment in enumerate(moments[1:]):
            registers = [int(word, 16) for word in moment.split()[:17]]
            expected = [int(word, 16) for word in re.findall(r"FRAME (\w+)", moment)]
            copy = (tmp_path / f"stack-{number}").read_bytes()
            stack = walker.walk(space, {n: n for n in range(17)}, registers, copy)
            assert len(stack) > 5
            assert stack == tuple(map(space.frame, reversed(expected)))


@ON_X86_64
@pytest.mark.parametrize("name", ["libc.so.6", "libstdc++.so.6"])
def test_same_rules_as_readelf(name):
    path = subprocess.check_output([require("gcc"), f"-print-file-name={name}"], text=True).strip()
    data = Path(path).read_bytes()
    table = FrameTable(Elf(lambda position, size: data[position : position + size]))
    command = [require("readelf"), "-W", "--debug-dump=frames-interp,no-follow-links", path]
    checked = 0
    for entry in subprocess.check_output(command, text=True).split("\n\n"):
        title, *lines = entry.strip().splitlines() or [""]
        if " FDE " not in title or not lines:
            continue
        columns = lines[0].split()[2:]
        rows = [re.sub(r" \(\w+\)", "", line).split() for line in lines[1:]]
        for address, cfa, *cells in {row[0]: row for row in rows}.values():
            if int(address, 16) >= int(title.rpartition("..")[2], 16):
                continue
            entry = table.entry(int(address, 16))
            rule = entry and entry.rule(int(address, 16))
            by_expression = rule.cfa_register == rules.BY_EXPRESSION
            assert cfa == ("exp" if by_expression else f"{REGISTERS[rule[0]]}{rule[1]:+}")
            saved = {
                REGISTERS[number]: f"c{where:+}"
                for number, (how, where, _) in rule.saved.items()
                if how == rules.AT_OFFSET
            }
            assert saved == {r: c for r, c in zip(columns, cells, strict=True) if c[0] == "c"}
            checked += 1
    assert checked > 10_000
