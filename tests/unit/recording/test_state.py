import json

import pytest

from profctl.errors import ProfctlError
from profctl.recording.backends import states
from profctl.recording.state import StoredRecording
from profctl.system.owner import Owner

VERSION_1 = json.loads(
    """{"version": 1, "target": {"type": "process", "pid": 7, "started": "1.a"}, "label": "it",
    "backends": ["signal", "sampler"], "not_honoured": [], "threads_typed": true,
    "settings": {"features": ["js"], "threads": ["glean"], "interval_ms": 1.0,
                 "buffer_bytes": 536870912, "sampler": "auto", "logs": ""},
    "phase": "recording", "started_at": 1.5, "paused": false, "has_marks": true,
    "marks": [{"text": "a", "epoch_ms": 1.0, "monotonic_ns": 2}], "memo": {"dump": "/d"}}"""
)


@pytest.fixture
def read(tmp_path):
    def read(**changes):
        folder = tmp_path / "7-1.a"
        folder.mkdir(exist_ok=True)
        (folder / "state.json").write_text(json.dumps(VERSION_1 | changes))
        return StoredRecording.read(folder)

    return read


def test_tables_by_id_are_read_back(read):
    recording = read()
    firefox = recording.state.backend_states.firefox
    firefox.thread_names, firefox.outer_ids = {5: "glean.init"}, {5: 105}
    recording.save()
    assert StoredRecording.read(recording.folder).state == recording.state


def test_state_of_version_1_opens(read):
    recording = read()
    assert (recording.state.phase, recording.state.marks[0].text) == ("recording", "a")
    assert recording.settings.threads == ("glean",)


@pytest.mark.parametrize(
    ("backend", "kind", "memo"),
    [
        (
            "firefox",
            states.FirefoxState,
            {"configuration": {"threads": ["a"]}, "start_sent": 2.5, "collected": True}
            | {"gap": "Gone.", "children": [8, 9]},
        ),
        ("devtools", states.DevToolsState, {"gathering": True, "halted": True}),
        (
            "signal",
            states.SignalState,
            {"dump": "/caf\udce9/p.json", "owner": Owner(1, 2), "writes_once": True}
            | {"sampler_thread": 11, "stop_sent": "maybe", "ending": 12, "parent_only": False}
            | {"damaged": ["p.json"], "tidied": True},
        ),
        (
            "startup",
            states.StartupState,
            {"scratch": "/s", "throwaway": True, "has_server": True}
            | {"variables_dropped": True, "keep_scratch": True},
        ),
        ("adb", states.AdbState, {"pid": 5, "changed": True, "debug_app": ["clear-debug-app"]}),
    ],
)
def test_each_note_of_version_1_goes_to_its_backend_and_is_saved_again(read, backend, kind, memo):
    recording = read(memo=memo)
    assert recording.state.backend_states == states.BackendStates(**{backend: kind(**memo)})
    recording.save()
    saved = json.loads((recording.folder / "state.json").read_text())
    assert (saved["version"], "memo" in saved) == (2, False)
    assert StoredRecording.read(recording.folder) == recording


def test_the_nested_notes_of_version_1(read):
    sampler = {"engine": "perf", "gecko": True, "beside_firefox": True, "launching": True}
    launch = {"variables": {"A": "1"}, "url": None}
    state = read(memo={"sampler": sampler, "launch": launch, "saved_as": "/p.json"}).state
    assert state.backend_states.sampler == states.SamplerState(**sampler)
    assert state.backend_states.adb.launch == states.AppLaunch(**launch)
    assert state.saved_as == "/p.json"


def test_the_empty_notes_of_version_1(read):
    keys = ("configuration", "launch", "start_sent", "owner", "debug_app")
    state = read(memo=dict.fromkeys(keys)).state
    assert (state.phase, state.backend_states) == ("recording", states.BackendStates())


@pytest.mark.parametrize("memo", [3, "text", None, {"children": "many"}, {"sampler": []}])
def test_notes_of_the_wrong_type_are_damage(read, memo):
    assert read(memo=memo).state.phase == "damaged"


def test_a_later_version_is_left_alone(read):
    with pytest.raises(ProfctlError, match="newer profctl"):
        read(version=3)
