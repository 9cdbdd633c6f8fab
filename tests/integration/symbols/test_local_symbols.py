import importlib.util
import os
import random
import sys
from pathlib import Path

import pytest

from profctl.formats.gecko import tables
from profctl.remarks import Remarks
from profctl.symbols.resolver import Resolver
from profctl.transform.naming import name_frames
from support.profiles import as_document, loaded, process, steady, thread
from support.symbol_files import Library

BOTH = ("exported_first", "hidden_helper")
NAMED = ["exported_first (in libdemo.so)", "hidden_helper (in libdemo.so)"]


def names(document, remarks=None, **options):
    profile = loaded(document)
    name_frames(profile, Resolver(remarks or Remarks(), **options))
    return tables.strings(as_document(profile).threads[0])


@pytest.fixture
def stripped(library):
    return library.copy("installed/libdemo.so", "--strip-all")


def test_cpp_and_rust_are_demangled(library):
    mangled = [name for name in library.functions if name.startswith(("_Z", "_R"))]
    assert names(library.profile(library.path, *mangled)) == [
        "mozilla::dom::Document::Flush(int) (in libdemo.so)",
        "<alloc::string::String as core::fmt::Display>::fmt (in libdemo.so)",
        "glean_core::dispatcher::launch (in libdemo.so)",
    ]


def test_every_function_of_gleans_library_gets_a_readable_name():
    package = importlib.util.find_spec("glean")  # importing it would start its threads here
    real = Library(next(Path(package.origin).parent.rglob("*glean*.so")))
    sized = [name for name, (_, size) in real.functions.items() if size > 1]
    found = names(real.profile(real.path, *sized))
    assert len(found) > 1000
    assert [name for name in found if name.startswith(("0x", "_ZN", "_R")) or "$LT$" in name] == []
    assert any(name.startswith("glean_core::dispatcher::") for name in found)


def test_a_stripped_library_lends_no_exported_name(library, stripped):
    profile = loaded(library.profile(stripped, *BOTH))
    [share] = name_frames(profile, Resolver(Remarks()))
    assert tables.strings(as_document(profile).threads[0]) == [
        NAMED[0],
        library.frame("hidden_helper"),
    ]
    assert (share.name, share.frames, share.named) == ("libdemo.so", 2, 1)
    assert "presymbolicated" not in as_document(profile).meta


def test_a_return_address_belongs_to_the_call_before_it(library):
    boundary = library.frame("after_the_call", 0)
    assert boundary == library.frame("ends_in_a_call", library.functions["ends_in_a_call"][1])
    for stack, function in ((f"{boundary};abort", "ends_in_a_call"), (boundary, "after_the_call")):
        document = process(thread(samples=steady((stack, 1))), libs=[library.entry(library.path)])
        assert names(document)[0] == f"{function} (in libdemo.so)"


@pytest.mark.parametrize(
    "folder", ["installed", "installed/.debug", "root/usr/lib/debug/{cwd}/installed"]
)
def test_a_debug_link_is_followed(library, folder):
    debug = library.copy(f"{folder.format(cwd=Path.cwd())}/linked.dbg", "--only-keep-debug")
    linked = library.copy("installed/libdemo.so", "--strip-all", f"--add-gnu-debuglink={debug}")
    assert names(library.profile(linked, *BOTH), roots=[Path("root")]) == NAMED


@pytest.mark.parametrize(
    "place",
    ["dir/libdemo.so.debug", "dir/.build-id/{id}.debug", "root/usr/lib/debug/.build-id/{id}.debug"],
)
def test_debug_files_are_found_by_name_and_by_build_id(library, stripped, place):
    library.copy(
        place.format(id=f"{library.code_id[:2]}/{library.code_id[2:]}"), "--only-keep-debug"
    )
    document = library.profile(stripped, *BOTH)
    assert names(document, symbol_dirs=[Path("dir")], roots=[Path("root")]) == NAMED


def test_a_library_that_only_the_targets_root_has(library):
    library.copy("root/app/lib/libdemo.so")
    assert names(library.profile("/app/lib/libdemo.so", *BOTH), roots=[Path("root")]) == NAMED


def test_mini_debug_info(library):
    import lzma

    table = library.copy("table", "--only-keep-debug", "--strip-debug")
    Path("table.xz").write_bytes(lzma.compress(table.read_bytes()))
    packed = library.copy("libdemo.so", "--strip-all", "--add-section=.gnu_debugdata=table.xz")
    assert names(library.profile(packed, *BOTH)) == NAMED


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", ["-Wl,--build-id=none"]),
        ("gcc", ["-Wl,-Ttext-segment=0x400000"]),
        ("gcc", ["-m32", "-nostdlib", "-ffreestanding"]),
        pytest.param("aarch64-linux-gnu-gcc", [], marks=pytest.mark.release),
    ],
    ids=["no build id", "not based at zero", "32-bit", "aarch64"],
)
def test_other_kinds_of_library(compiler, flags):
    other = Library.compile(Path("libdemo.so").absolute(), *flags, compiler=compiler)
    assert names(other.profile(other.path, *BOTH)) == NAMED


def test_another_build_is_never_used(library):
    other = Library.compile(Path("dir/libdemo.so").absolute(), "-DVARIANT=2")
    Path("dir/libdemo.so.sym").write_bytes(other.breakpad())
    remarks = Remarks()
    found = names(library.profile(other.path, *BOTH), remarks, symbol_dirs=[Path("dir")])
    assert found == [library.frame(function) for function in BOTH]
    assert ["another build" in note for note in remarks.notes] == [True, True]


@pytest.mark.parametrize("exports_only", [False, True])
def test_a_breakpad_file_names_no_more_than_it_knows(library, exports_only):
    Path("libdemo.so.sym").write_bytes(library.breakpad(exports_only))
    document = library.profile("/gone/libdemo.so", *BOTH)
    beyond = library.frame(list(library.functions)[-1], 0x100)
    document["threads"] = [
        thread(samples=steady(*((f, 1) for f in [*map(library.frame, BOTH), beyond])))
    ]
    hidden = library.frame("hidden_helper") if exports_only else NAMED[1]
    assert names(document, symbol_dirs=[Path()]) == [NAMED[0], hidden, beyond]


def test_without_symbolic_elf_is_still_named_and_the_rest_gets_a_note(
    library, stripped, monkeypatch
):
    monkeypatch.delitem(sys.modules, "profctl.symbols.symcache", raising=False)
    monkeypatch.delattr("profctl.symbols.symcache", raising=False)
    monkeypatch.setitem(sys.modules, "symbolic.debuginfo", None)
    Path("libdemo.so.sym").write_bytes(b"MODULE Linux")
    remarks = Remarks()
    found = names(library.profile(stripped, *BOTH), remarks, symbol_dirs=[Path()])
    assert found == [NAMED[0], library.frame("hidden_helper")]
    assert "`symbolic`" in remarks.notes[0]


def test_a_bad_library_file_costs_only_its_names(library):
    path, sound, chance = Path("libdemo.so").absolute(), library.path.read_bytes(), random.Random(1)
    document, addresses = library.profile(path, *BOTH), [*map(library.frame, BOTH)]
    os.mkfifo(path)
    assert names(document) == addresses
    path.unlink()
    for contents in (b"", b"text", sound[:40], sound[:5000], b"MODULE \xff"):
        path.write_bytes(contents)
        assert names(document) == addresses
    for _ in range(40):
        damaged = bytearray(sound)
        for _ in range(30):  # the headers are at both ends
            damaged[chance.randrange(-2000, 700)] = chance.randrange(256)
        path.write_bytes(damaged)
        assert len(names(document)) == 2


def test_a_file_without_an_id_is_not_called_another_build(library):
    Library.compile(Path("dir/libdemo.so").absolute(), "-Wl,--build-id=none")
    remarks = Remarks()
    names(library.profile("/gone/libdemo.so", *BOTH), remarks, symbol_dirs=[Path("dir")])
    [note] = remarks.notes
    assert note.endswith("the file has no build id to check.")


@pytest.mark.parametrize("system", ["Linux", "windows"])
def test_a_public_without_an_unwind_range_lasts_until_the_next(library, system):
    records = ["PUBLIC 1000 0 ?run@Task@@QEAAXH@Z", "PUBLIC 1100 0 last"]
    head = f"MODULE {system} x86_64 {library.breakpad_id} libdemo.so"
    Path("libdemo.so.sym").write_text("\n".join([head, *records, ""]))
    found = library.resolve([0xFFF, 0x10FF, 0x1140], "/gone/libdemo.so", symbol_dirs=[Path()])
    assert {address: symbol.location.function for address, symbol in found.items()} == {
        0x10FF: "public: void __cdecl Task::run(int)",  # as llvm-undname has it
        0x1140: "last",
    }
