"""Which process is Firefox. The bundle is laid out as Gecko's build for macOS does it."""

import plistlib
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from profctl.firefox.gecko import running_geckos
from profctl.recording.targets import find_target
from profctl.remarks import Remarks
from profctl.system import other_os, procfs
from support.processes import running, until

CHILDREN = (
    "plugin-container.app/Contents/MacOS/plugin-container",
    "gpu-helper.app/Contents/MacOS/Firefox GPU Helper",
    "media-plugin-helper.app/Contents/MacOS/Firefox Media Plugin Helper",
)


@pytest.fixture
def bundle(monkeypatch):
    """Its programs are copies of a shell, and are recognised by the rules for macOS."""
    monkeypatch.setattr(procfs, "gecko_library", other_os.gecko_library)
    contents = Path("Firefox.app/Contents").absolute()
    for name in ("firefox", "pingsender", "nmhproxy", *CHILDREN):
        (contents / "MacOS" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("/bin/sh", contents / "MacOS" / name)
    (contents / "MacOS/XUL").touch()
    (contents / "Info.plist").write_bytes(plistlib.dumps({"CFBundleExecutable": "firefox"}))
    (contents / "Resources").mkdir()
    (contents / "Resources/application.ini").write_text("Name=Firefox\nVersion=157.0\nBuildID=1\n")
    return contents / "MacOS"


def test_on_macos_children_and_helpers_are_not_firefoxes(bundle):
    script = 'exec 3<&0; for each; do "$each" -c "read line <&3" & done; wait'
    children = [bundle / name for name in CHILDREN]
    with ExitStack() as stack:
        command = [bundle / "firefox", "-c", script, "firefox", *children]
        parent = stack.enter_context(running(command, False))
        for helper in ("pingsender", "nmhproxy"):
            stack.enter_context(running([bundle / helper, "-c", "read line"], False))
        below = psutil.Process(parent.pid).children
        until(lambda: {Path(each.exe()) for each in below()} == set(children), "the children")
        ours = [each for each in running_geckos() if each.install.binary.is_relative_to(bundle)]
        assert [each.process.pid for each in ours] == [parent.pid]
        assert {find_target(each.pid, Remarks()).pid for each in below()} == {parent.pid}


def test_a_wrapper_leads_to_its_firefox_unless_it_is_meant_itself(bundle):
    command = ["sh", "-c", '"$0" -c "echo ready; read line"; true', bundle / "firefox"]
    with running(command, stderr=subprocess.DEVNULL) as wrapper:
        (firefox,) = psutil.Process(wrapper.pid).children()
        remarks = Remarks()
        assert find_target(wrapper.pid, remarks).pid == firefox.pid
        assert str(firefox.pid) in remarks.notes[0]
        assert find_target(wrapper.pid, remarks, exact=True).pid == wrapper.pid


def test_stop_takes_the_pid_that_start_was_given_after_that_wrapper_has_exited(bundle, cli):
    script = 'exec 3<&0; "$0" -c "echo ready; read line <&3" & wait'
    with running(["sh", "-c", script, bundle / "firefox"]) as wrapper:
        (firefox,) = psutil.Process(wrapper.pid).children()
        try:
            started = cli("start", wrapper.pid, "--sampler", "procfs", "--json").json
            wrapper.kill()
            wrapper.wait()
            saved = cli("stop", wrapper.pid, "--json").json
        finally:
            firefox.kill()
    assert started["pid"] == saved["threads"][0]["pid"] == firefox.pid
