import json
from pathlib import Path

import pytest

from support.processes import profctl
from support.sampling import let_run, target


def debug_lines(result):
    return [line for line in result.stderr.splitlines() if line.startswith("debug: ")]


@pytest.mark.parametrize("words", ["-v start", "start -v", "start --verbose", "-v start -v"])
def test_the_flag_goes_before_or_after_the_command(cli, words):
    with target() as child:
        result = cli(*words.split(), child.pid, "--dry-run", "--json")
        assert sum("Chose backends ['sampler']" in line for line in debug_lines(result)) == 1
        assert result.json["backends"] == ["sampler"]
        assert not debug_lines(cli("start", child.pid, "--dry-run"))


def test_a_command_in_a_group_takes_it_too(cli):
    assert cli("presets", "list", "-v").stdout == cli("presets", "list").stdout


def test_stop_tells_its_steps_and_the_sampler_always_keeps_a_log():
    with target("busy") as child:
        assert not debug_lines(profctl("start", child.pid))
        let_run(child.pid, 50)
        profctl("pause")
        (recording,) = json.loads(profctl("status", child.pid, "--json").stdout)["recordings"]
        log = Path(recording["folder"], "sampler/log").read_text()
        said = "\n".join(debug_lines(profctl("stop", "-v", "-o", "a\x1b[2Jb.json")))
    assert f"pid={child.pid}" in log and "Asked to pause" in log
    steps = [
        "The sampler backend: halt",
        "Sending SIGTERM",
        "Gathering",
        "a\\x1b[2Jb.json",
        "Removing",
    ]
    assert [said.index(step) for step in steps] == sorted(said.index(step) for step in steps)
    assert "\x1b" not in said
