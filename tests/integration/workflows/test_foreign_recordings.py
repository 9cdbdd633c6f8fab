"""What profctl can tell about a recording from elsewhere."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from support.processes import profctl, profctl_json, running


def test_a_recording_that_another_home_began_is_named(tmp_path):
    with running(["sleep", "600"], handshake=False) as child:
        profctl("start", child.pid)
        elsewhere = os.environ | {"XDG_STATE_HOME": str(tmp_path)}
        refused = profctl("stop", child.pid, env=elsewhere, expect=1)
        saved = profctl_json("stop", child.pid, "-o", "p.json")
        assert "not being recorded" in profctl("stop", child.pid, env=elsewhere, expect=1).stderr
    assert "is being recorded by" in refused.stderr
    assert json.loads(Path(saved["path"]).read_text())["meta"]["profctl"]["target"] == "sleep"


def test_runs_of_the_sampler_alone_from_two_processors_are_told_apart():
    model = re.search("Model name: +(.*)", subprocess.check_output(["lscpu"], text=True))
    if "model name" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this kernel does not name its processor")
    profctl("run", "-o", "here.json", "--", "sleep", "0.05")
    document = json.loads(Path("here.json").read_text())
    assert document["meta"]["CPUName"] == model[1]
    document["meta"]["CPUName"] = "Another"
    Path("there.json").write_text(json.dumps(document))
    assert "differ in their processor" in profctl("compare", "here.json", "there.json").stderr
