"""What is being recorded, as the recorders themselves tell it. Takes no lock; changes nothing."""

import time
from typing import Any

from profctl.errors import ProfctlError
from profctl.firefox.gecko import running_geckos
from profctl.recording import adoption
from profctl.recording.backends.base import Target
from profctl.recording.lookup import recordings_of
from profctl.recording.state import StoredRecording, all_recordings
from profctl.recording.targets import find_target
from profctl.remarks import Remarks


def statuses(wanted: int | Target | None, remarks: Remarks, timeout: float) -> list[dict[str, Any]]:
    if isinstance(wanted, int):
        found = recordings_of(wanted)
        others: list[Target] = [] if found else [find_target(wanted, remarks)]
    else:
        found = [each for each in all_recordings() if wanted in (None, each.state.target)]
        others = [wanted] if wanted else [gecko.process for gecko in running_geckos()]
    known = [each.state.target for each in found]
    found += filter(None, (adoption.adopt(each, timeout) for each in others if each not in known))
    return [_describe(each, remarks, timeout) for each in found if each.state.phase != "saved"]


def _describe(recording: StoredRecording, remarks: Remarks, timeout: float) -> dict[str, Any]:
    state = recording.state
    active: dict[str, bool | None] = {}
    paused, configuration = state.paused, None
    for backend in recording.backends(remarks, timeout):
        try:
            status = backend.status()
        except ProfctlError as error:
            remarks.warn(error.cause)
            active[backend.name] = None
            continue
        active[backend.name] = status.active
        paused = paused if status.paused is None else status.paused
        configuration = configuration or status.configuration
    if state.phase != "recording":
        condition: str = state.phase
    elif all(each is False for each in active.values()):
        condition = "ended"
    else:
        condition = "paused" if paused else "recording"
    is_ours = not recording.is_adopted
    return {
        "pid": state.target.pid,
        "target": state.label,
        "state": condition,
        "started_by_profctl": is_ours,
        "seconds": round(time.time() - state.started_at, 1) if is_ours else None,
        "backends": state.backends,
        "active": active,
        "sampler": state.backend_states.sampler.engine if "sampler" in active else None,
        "settings": state.settings,
        "configuration": configuration,
        "not_honoured": state.not_honoured,
        "folder": str(recording.folder) if is_ours else None,
    }
