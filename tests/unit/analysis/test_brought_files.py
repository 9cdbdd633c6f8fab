"""Files as they come from others: later versions, zip archives, and samply's names."""

import gzip
import json
import os
import subprocess
import zipfile
from pathlib import Path

import pytest

import profctl
from profctl.cli.app import run
from profctl.errors import BadInput
from profctl.profile.libraries import Library
from profctl.symbols.search_paths import SearchPaths
from support.processed import document
from support.processes import PROFCTL
from support.profiles import process, steady, thread, written


def self_times(path):
    return {each.name: each.self_ms for each in profctl.load(path).report.functions}


def one_run(function="work", samples=20, start=0):
    made = process(thread(samples=steady((f"main;{function}", samples))))
    made["meta"]["startTime"] = start
    return json.dumps(made).encode()


def zipped(name, members):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, data in members.items():
            archive.writestr(member, data)
    return name


def test_a_later_version_with_the_same_tables_is_read_with_a_caveat():
    expected, later = self_times(written(document(75))), document(77)
    later["shared"]["sources"]["generatedSource"] = [None, None]
    path = written(later)
    assert self_times(path) == expected
    assert "newer_format" in [each.kind for each in profctl.load(path).caveats]
    before = path.read_bytes()
    assert run(["symbolicate", str(path), "--offline"]) == 2
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda made: made["shared"]["frameTable"].update(base=[0] * 5), "new `base`"),
        (lambda made: made["shared"].pop("funcTable"), "funcTable has no"),
        (lambda made: made["threads"][0]["samples"].pop("timeDeltas"), "no `timeDeltas`"),
        (lambda made: made["threads"][0]["markers"].pop("phase"), "no `phase`"),
    ],
)
def test_a_later_version_with_other_tables_is_refused(change, says):
    change(later := document(78))
    with pytest.raises(BadInput, match=says):
        profctl.load(written(later))


def test_a_path_leads_into_a_zip():
    zipped("one.zip", {"test/1.profile": one_run(), "__MACOSX/test/._1.profile": b"x"})
    assert self_times("one.zip") == {"work": 20}
    zipped("two.zip", {"a/1.json": one_run(), "b/1.json.gz": gzip.compress(one_run("other"))})
    assert self_times("two.zip/a/1.json") == {"work": 20}
    assert self_times("two.zip/b") == {"other": 20}
    for path in ("two.zip", "two.zip/c.json"):
        with pytest.raises(BadInput, match=r"two.zip/a/1.json, two.zip/b/1.json.gz"):
            profctl.load(path)


def test_a_zip_is_never_replaced_by_its_profile():
    before = Path(zipped("one.zip", {"1.json": one_run()})).read_bytes()
    assert run(["symbolicate", "one.zip", "--offline"]) == 2
    for name, *flags in (["symbolicate", "--offline"], ["scrub"], ["export", "--format", "pprof"]):
        assert run([name, "one.zip/1.json", *flags, "-o", "one.zip", "--force"]) == 2
    assert run(["compare", "one.zip/1.json", "one.zip/1.json", "--html", "one.zip", "--force"]) == 2
    assert Path("one.zip").read_bytes() == before


def test_a_bad_zip_is_named():
    with pytest.raises(BadInput, match="200 times its size"):
        profctl.load(zipped("bomb.zip", {"1.json": b"{" + b" " * 20_000_000}))
    whole = Path(zipped("cut.zip", {"1.json": one_run()})).read_bytes()
    Path("cut.zip").write_bytes(whole[:-40])
    with pytest.raises(BadInput, match="damaged or cut short"):
        profctl.load("cut.zip")


def test_compare_takes_a_zip_as_a_folder(capfd):
    def runs(folder, samples):
        return {f"{folder}/{n}.json": one_run("work", samples + n, n) for n in range(6)}

    zipped("old.zip", runs("test/cold", 100))
    zipped("new.zip", runs("test/cold", 200) | runs("test/warm", 50))
    assert run(["compare", "old.zip", "new.zip/test/cold", "--json"]) == 1
    result = json.loads(capfd.readouterr().out)
    assert (result["verdict"], result["after"]["runs_ms"]) == ("slower", [*range(200, 206)])
    assert run(["compare", "old.zip", "new.zip"]) == 2
    assert "new.zip/test/cold, new.zip/test/warm" in capfd.readouterr().err


def test_a_folder_and_its_zip_have_the_same_runs_and_the_same_failed_ones(capfd):
    files = {f"runs/{n}.json": one_run("work", 100 + n, n) for n in range(6)}
    files["runs/0.json.syms.json"] = b'{"string_table": [], "data": []}'
    files["runs/left-out/run-07.log"] = b"It exited with status 1."
    with zipfile.ZipFile(zipped("runs.zip", files)) as archive:
        archive.extractall()
    zipped("windows.zip", {name.replace("/", "\\"): data for name, data in files.items()})
    codes = set()
    for side in ("runs", "runs.zip", "runs.zip/runs", "windows.zip/runs"):
        codes.add(run(["compare", "runs", side, "--json"]))
        after = json.loads(capfd.readouterr().out)["after"]
        assert len(after["runs_ms"]) == 6
        assert [Path(each).name for each in after["left_out"]] == ["run-07.log"]
    assert len(codes) == 1


@pytest.mark.parametrize(("build", "name"), [("a", "shuffle"), ("b", "libdemo.so+0x30")])
def test_samplys_names_are_used_for_their_own_build(build, name):
    Path("p.json.gz").write_bytes(gzip.compress(json.dumps(document(49)).encode()))
    library = {"debug_id": "-".join(build * length for length in (8, 4, 4, 4, 12))}
    library |= {"symbol_table": [{"rva": 0x20, "symbol": 1}], "known_addresses": [[0x30, 0]]}
    names = {"string_table": ["UNKNOWN", "shuffle"], "data": [library]}
    Path("p.json.syms.json").write_text(json.dumps(names))
    assert self_times("p.json.gz")[name] == 2
    zipped("both.zip", {path.name: path.read_bytes() for path in Path().glob("p.json.*")})
    assert self_times("both.zip")[name] == self_times("both.zip/p.json.gz")[name] == 2


def test_a_library_is_found_in_a_folder_that_is_not_utf8():
    folder = Path(os.fsdecode(b"caf\xe9 [1]")).absolute()
    folder.mkdir()
    (folder / "app").touch()
    library = Library("app", paths=(os.fsencode(folder / "app").decode(errors="replace"),))
    assert folder / "app" in SearchPaths((), ()).candidates(library)


def test_a_tilde_can_be_a_destructors():
    def made(*names):
        return written(process(thread(samples=steady(*((f"{n} (in a)", 5) for n in names)))))

    both = profctl.load(made("ui::Widget::Widget()", "ui::Widget::~Widget()"))
    for text in ("~Widget", "Widget::~Widget", "ui::W~::~Widget"):
        assert both.function(text).name == "ui::Widget::~Widget()"
    with pytest.raises(BadInput, match="no function"):
        profctl.load(made("ui::Widget::Widget()")).function("~Widget")


@pytest.mark.parametrize("name", ["out.pb", "out.pb.gz"])
def test_pprof_is_gzipped_once_whatever_its_name(name):
    assert run(["export", str(written(document(75))), "--format", "pprof", "-o", name]) == 0
    assert b"nanoseconds" in gzip.decompress(Path(name).read_bytes())


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["export", "p.json", "--format", "trace-event"], 0),
        (["report", "--help"], 0),
        (["report", "p.json", "--budget", "work<=1ms"], 1),
    ],
)
def test_a_closed_pipe_changes_no_exit_code(words, code):
    Path("p.json").write_bytes(one_run())
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PROFCTL, *words], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.returncode == code
    assert "budget" in done.stderr if code else not done.stderr
