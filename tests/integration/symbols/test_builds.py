"""Many ways to build, link and strip a program, held against addr2line, objdump and gdb."""

import re
from collections import Counter
from pathlib import Path

import pytest

from profctl.formats import files
from profctl.profile.view import ProfileView
from profctl.remarks import Remarks
from support.processes import PROGRAMS, profctl
from support.symbol_files import Library, inlining_program, levels, run

NO_EH_FRAME = "-fomit-frame-pointer -fno-asynchronous-unwind-tables"
ARM64 = "aarch64-linux-gnu-gcc"
USUAL = [
    *("gcc", "gcc -static", "gcc -no-pie", "gcc -gz", "gcc -gdwarf-4"),
    *("gcc -Wl,--build-id=none", f"gcc {NO_EH_FRAME}", f"gcc -gz {NO_EH_FRAME}"),
    *("gcc: link", "gcc -Wl,--build-id=none: link", f"gcc {NO_EH_FRAME}: link"),
    f"gcc -Wl,--build-id=none {NO_EH_FRAME}: link",
]
OTHERS = [
    *("clang", "clang -fuse-ld=lld", "clang -fuse-ld=lld -flto", f"clang {NO_EH_FRAME}"),
    *("gcc -fuse-ld=gold", "gcc -fuse-ld=mold", "gcc -fuse-ld=lld -no-pie", "gcc -static-pie"),
    *("gcc -flto", "gcc: dwz", "gcc -Wl,--compress-debug-sections=zstd"),
]


def for_release(*cases):
    return [pytest.param(case, marks=pytest.mark.release) for case in cases]


def build(recipe):
    """The program as the compiler left it, and the path of the copy that is run."""
    command, _, step = recipe.partition(": ")
    compiler, *flags = command.split()
    program, flags = inlining_program(*flags, compiler=compiler), []
    if step == "link":
        flags = [
            "--strip-all",
            f"--add-gnu-debuglink={program.copy('app.dbg', '--only-keep-debug')}",
        ]
    if step == "dwz":
        run("dwz", "-o", "app", program.path)
        Path("app").chmod(0o755)
        return program, Path("app").absolute()
    return program, program.copy("app", *flags) if flags else program.path


@pytest.mark.parametrize("recipe", [*USUAL, *for_release(ARM64, *OTHERS)])
def test_every_byte_has_the_calls_and_lines_that_addr2line_gives(recipe):
    program, path = build(recipe)
    addresses = program.addresses("main", "leaf")
    found = program.resolve(addresses, path)
    judge = "llvm-addr2line" if re.search("clang|lto", recipe) else "addr2line"  # GNU's errs there
    expected = program.addr2line(addresses, judge)
    assert {address: levels(symbol) for address, symbol in found.items()} == expected
    assert max(map(len, expected.values())) == 3


def test_split_dwarf_gives_the_outer_function():
    program, _ = build("gcc -gsplit-dwarf")
    found = program.resolve(addresses := program.addresses("leaf"))
    assert [found[each].location.function for each in addresses] == ["leaf"] * len(addresses)


@pytest.mark.release
def test_a_stripped_programs_stubs_have_the_names_that_mold_gave_them():
    program, _ = build("gcc -fuse-ld=mold")
    stubs = re.findall(r"^(\w+) \w (\w+)\$plt$", run("nm", program.path), re.MULTILINE)
    expected = {int(start, 16): f"{name}@plt" for start, name in stubs}
    found = program.resolve(expected, program.copy("app", "--strip-all"))
    assert {address: symbol.location.function for address, symbol in found.items()} == expected
    assert "usleep@plt" in expected.values()


@pytest.mark.release
@pytest.mark.parametrize("flag", ["-Copt-level=2", "-Clto", "-Csymbol-mangling-version=v0"])
def test_rust_has_the_lines_that_addr2line_gives(flag):
    source = 'fn main() { print!("{}", std::env::args().map(|a| a.len()).sum::<usize>()) }'
    Path("app.rs").write_text(source)
    run("/usr/bin/rustc", "-g", "-Copt-level=2", flag, "app.rs")  # rustup's needs the real home
    program = Library(Path("app").absolute())
    addresses = program.addresses(*(name for name in program.functions if "3app4main" in name))
    found, expected = program.resolve(addresses), program.addr2line(addresses, "llvm-addr2line")
    for address in addresses:
        ours = levels(found[address])
        assert [each[1:] for each in ours] == [each[1:] for each in expected[address]]
        assert ours[-1][0] == "app::main"
        assert not any(re.search(r"^_[ZR]|\$LT\$|::h\w{16}$", name) for name, *_ in ours)
    assert max(map(len, expected.values())) > 4


@pytest.mark.perf
@pytest.mark.parametrize("recipe", [USUAL[-1], *for_release(*USUAL[:-1], *OTHERS)])
def test_the_hottest_stack_is_gdbs_backtrace(recipe):
    _, path = build(recipe)
    source = (PROGRAMS / "inlined_calls.c").read_text()
    line = source[: source.index("1000000")].count("\n") + 1
    steps = (f"-ex=break inlined_calls.c:{line}", "-ex=run", "-ex=stepi 20", "-ex=bt")
    shown = run("gdb", "-batch", "-nx", *steps, path)
    expected = re.findall(r"^#\d+ +(?:\w+ in )?(\w+) \(.*?:(\d+)$", shown, re.MULTILINE | re.DOTALL)
    assert len(expected) == 5
    profctl("run", "-o", "p.json", "--", path)
    profile = files.load(Path("p.json"), Remarks())
    [thread] = profile.threads
    seen = Counter()
    for start, end, _, _, stack, _ in ProfileView.of(profile).samples(thread):
        frames = thread.stacks.frames_of(stack)
        seen[tuple((frame.function.name, str(frame.line)) for frame in frames)] += end - start
    [(hottest, _)] = seen.most_common(1)
    assert list(hottest[::-1][:5]) == expected
    assert hottest[0][0] == "_start"


@pytest.mark.parametrize(
    "recipe",
    [
        *("gcc", "gcc -no-pie -Wl,-z,now"),
        *for_release(ARM64, f"{ARM64} -no-pie -Wl,-z,force-bti"),
        *for_release("gcc -fuse-ld=lld", "gcc -fuse-ld=gold", "gcc -fcf-protection -Wl,-z,ibtplt"),
    ],
)
def test_stubs_have_the_names_that_objdump_gives(recipe):
    program, path = build(recipe)
    listing = run("aarch64-linux-gnu-objdump" if ARM64 in recipe else "objdump", "-d", path)
    stubs = re.findall(r"^(\w+) <(\w+@plt)>:", listing, re.MULTILINE)
    expected = {int(start, 16) - program.base + n: name for start, name in stubs for n in (0, 4)}
    found = program.resolve(
        expected, program.copy("app", "--strip-all") if ARM64 not in recipe else path
    )
    assert {address: symbol.location.function for address, symbol in found.items()} == expected
    assert "usleep@plt" in expected.values()
