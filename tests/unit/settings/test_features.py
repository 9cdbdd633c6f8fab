from dataclasses import replace

import pytest

from profctl.errors import BadInput
from profctl.firefox.feature_table import parse_table
from profctl.remarks import Remarks
from profctl.settings.catalogue import catalogue, catalogue_build, catalogue_versions
from profctl.settings.features import FeatureList, select_features
from profctl.settings.platforms import Platform, parse_platform, platform_names

LINUX = Platform("linux", "x86_64")


def features(cli, *arguments, expect=0):
    return cli("features", "--json", *arguments, expect=expect)


@pytest.mark.parametrize(
    ("platform", "version", "selected", "bitset"),
    [
        ("x86_64", "157", {"js", "stackwalk"}, 0x102),
        ("arm", "153", {"js", "stackwalk", "cpu"}, 0x4102),
        ("riscv64", "157", {"js", "leaf"}, 0x2),
        ("ppc64le", "102", {"js", "leaf", "cpu"}, 0x20006),
        ("android-arm64", "157", {"js", "stackwalk", "java"}, 0x103),
        ("windows", "128.13.0esr", {"js", "stackwalk", "cpu"}, 0x4102),
    ],
)
def test_default(cli, platform, version, selected, bitset):
    result = features(cli, "--platform", platform, "--firefox", version).json
    assert (set(result["selected"]), result["bitset"]) == (selected, bitset)


@pytest.mark.parametrize(("version", "bit"), [("102", 22), ("115", 19), ("153", 19), ("157", 18)])
def test_bits_move_between_versions(cli, version, bit):
    arguments = ("--firefox", version, "--features")
    assert features(cli, *arguments, "unregisteredthreads").json["bitset"] == 1 << bit
    assert features(cli, *arguments, 1 << bit).json["selected"] == ["unregisteredthreads"]


@pytest.mark.parametrize(
    ("typed", "selected"),
    [
        ("screenshots,power", "screenshots power"),
        (" JS , StackWalk ,", "js stackwalk"),
        ("+screenshots,-js", "screenshots stackwalk"),
        ("-stackwalk", "js"),
        ("power, + js", "power js"),
        ("0x102", "js stackwalk"),
        ("0", ""),
        ("fileioall", "fileioall fileio mainthreadio"),
        ("+nostacksampling", "nostacksampling"),
        ("+tracing", "tracing js nostacksampling"),
        ("js,tracing,nostacksampling", "tracing js nostacksampling"),
        ("+leaf", "js leaf"),
        ("js,stackwalk,leaf", "js stackwalk"),
    ],
)
def test_lists(cli, typed, selected):
    result = features(cli, "--platform", "linux", "--features", typed).json
    assert set(result["selected"]) == set(selected.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--features stakwalk", "Did you mean 'stackwalk'?"),
        ("--features js;stackwalk", "commas"),
        ("--features js,nostacksampling", "nostacksampling cancels js"),
        ("--features tracing,memory", "tracing cancels memory"),
        ("--features fileio,-mainthreadio", "fileio implies mainthreadio"),
        ("--features +js,-js", "both added and removed"),
        ("--features ,", "empty"),
        ("--features java --platform linux", "only on android"),
        ("--features cpu", "always recorded"),
        ("--features flows --firefox 128", "140 has it"),
        ("--features stackwalk --platform s390x", "Use leaf"),
        ("--features 0x40000000", "bits that Firefox 157 does not use"),
        ("--features 258 --firefox 135", "table is not known"),
        ("--platform amr", "Did you mean 'arm'?"),
        ("--platform macos-riscv64", "no Firefox for macos"),
        ("--firefox 52", "begins at Firefox 91"),
        ("--firefox /bin/sh", "neither a version nor a Firefox"),
    ],
)
def test_bad_input(cli, arguments, message):
    result = features(cli, *arguments.split(), expect=2)
    assert message in result.stderr
    assert not result.stdout


def test_every_problem_is_reported_at_once(cli):
    typed = "jss,java,stackwalk,js,nostacksampling"
    result = features(cli, "--platform", "riscv64", "--features", typed, expect=2)
    assert result.stderr.count("error:") == 4


def test_cancelling_a_default_is_a_note(cli):
    notes = features(cli, "--features", "+nostacksampling").json["notes"]
    assert "nostacksampling cancels js, from the default." in notes


def test_a_typed_feature_beats_a_preset_that_cancels_it():
    lists = [FeatureList(["nostacksampling"], "preset", False), FeatureList(["+js"], "flag", True)]
    assert select_features(lists, catalogue_build(LINUX), Remarks()) == {"js"}


def test_a_preset_gets_leaf_where_there_is_no_unwinder():
    build, remarks = catalogue_build(Platform("linux", "riscv64")), Remarks()
    preset = FeatureList(["stackwalk", "java", "cpu"], "preset", False)
    assert select_features([preset], build, remarks) == {"leaf"}
    assert len(remarks.notes) == 2


def test_rows_tell_firefox_and_the_sampler_apart(cli):
    result = features(cli, "--platform", "arm")
    rows = {row["name"]: row for row in result.json["features"]}
    assert (result.json["platform"], result.json["firefox"]) == ("linux-arm", "157")
    assert "newest in the catalogue" in result.stderr
    assert (rows["stackwalk"]["available"], rows["stackwalk"]["sampler"]) == (True, False)
    assert (rows["leaf"]["bit"], rows["leaf"]["available"], rows["leaf"]["sampler"]) == (
        None,
        True,
        True,
    )
    assert (rows["java"]["available"], rows["java"]["reason"]) == (False, "only on android")


@pytest.mark.parametrize("version", [91, 157])
def test_table_fits_80_columns(cli, monkeypatch, version):
    monkeypatch.setenv("COLUMNS", "80")
    table = cli("features", "--firefox", version).stdout
    assert max(map(len, table.splitlines())) <= 80
    assert all(f" {name} " in table for name in catalogue())


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("arm", "linux-arm"),
        ("AArch64", "linux-arm64"),
        ("x86-64", "linux-x86_64"),
        ("android-arm64-v8a", "android-arm64"),
        ("armeabi-v7a android", "android-arm"),
        ("aarch64-linux-android", "android-arm64"),
        ("x86_64-apple-darwin", "macos-x86_64"),
        ("win64", "windows-x86_64"),
        ("linux/riscv64", "linux-riscv64"),
    ],
)
def test_platform_spellings(typed, meant):
    assert str(parse_platform(typed)) == meant


def test_catalogue_is_consistent():
    named = {name for v in catalogue_versions() for name in catalogue_build(LINUX, str(v)).bits}
    assert named == catalogue().keys()
    assert {n for each in catalogue().values() for n in each.implies + each.cancels} <= named
    assert all(name in str(parse_platform(name)) for name in platform_names() if name != "aarch64")


def test_a_future_binary_brings_its_own_features():
    table = parse_table(
        '    D       2: "js" (JavaScript)\n'
        '    -      16: "quantum" (Something (new))\n'
        '    d     512: "stackwalk" (Walk)\n'
        '    -          "default" (All above D+S defaults)\n'
    )
    build = replace(
        catalogue_build(LINUX, "170"),
        bits={name: row.bit for name, row in table.items()},
        left_out=frozenset(name for name, row in table.items() if not row.available),
        source="binary",
    )
    selected = select_features([FeatureList(["+quantum"], "flag", True)], build, Remarks())
    assert (selected, build.bitset(selected)) == ({"js", "leaf", "quantum"}, 18)
    with pytest.raises(BadInput, match="not in Firefox 170"):
        select_features([FeatureList(["power"], "flag", True)], build, Remarks())
