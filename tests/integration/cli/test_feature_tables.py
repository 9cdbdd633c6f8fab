import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.processes import profctl, profctl_json
from support.tools import firefox_binary


def own_table(binary):
    environment = {"HOME": os.environ["HOME"], "MOZ_PROFILER_HELP": "1"}
    text = subprocess.run([binary, "--headless"], env=environment, capture_output=True, text=True)
    rows = re.findall(r'(\S) +(\d+): "(\w+)"', text.stdout)
    return {name: (int(value), flag not in "xds") for flag, value, name in rows}


OLDER = [pytest.param(each, marks=pytest.mark.release) for each in (102, 115, 128, 140)]


@pytest.mark.parametrize("version", [*OLDER, 153, 157])
def test_bitset_and_catalogue_equal_the_binarys_table(cli, version):
    binary = firefox_binary(version)
    table = own_table(binary)
    names = ["js", "stackwalk", "unregisteredthreads", "processcpu"]
    for firefox, source in ((binary, "binary"), (version, "catalogue")):
        result = cli("features", "--firefox", firefox, "--features", ",".join(names), "--json").json
        assert result["source"] == source
        assert result["bitset"] == sum(table[name][0] for name in names)
        rows = [row for row in result["features"] if row["bit"] is not None]
        assert {row["name"]: (1 << row["bit"], row["available"]) for row in rows} == table


def test_the_table_is_cached_by_build_id(home):
    real = firefox_binary(157).parent
    copy = home / "app"
    copy.mkdir()
    for each in real.iterdir():
        own = each.name in ("firefox", "firefox-bin", "application.ini")
        shutil.copy(each, copy) if own else (copy / each.name).symlink_to(each)
    assert profctl_json("features", "--firefox", copy)["source"] == "binary"
    shutil.copy("/bin/false", copy / "firefox")
    assert profctl_json("features", "--firefox", copy)["source"] == "binary"
    ini = copy / "application.ini"
    ini.write_text(re.sub(r"BuildID=\d+", "BuildID=20990101000000", ini.read_text()))
    updated = profctl_json("features", "--firefox", copy)
    assert updated["source"] == "catalogue"
    assert "did not print its features" in updated["notes"][0]


def test_a_script_is_read_and_never_run():
    script = Path("firefox").absolute()
    script.write_text(f'#!/bin/sh\ntouch ran\nexec "{firefox_binary(153)}" "$@"\n')
    script.chmod(0o755)
    assert profctl_json("features", "--firefox", script)["firefox"].startswith("153.")
    script.write_text("#!/bin/sh\ntouch ran\n")
    profctl("features", "--firefox", script, expect=2)
    assert not Path("ran").exists()
