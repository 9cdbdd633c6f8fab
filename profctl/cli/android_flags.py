"""The flags that name a target or a recording."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from profctl.cli import options
from profctl.errors import BadInput
from profctl.remarks import Remarks
from profctl.system.waiting import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from profctl.android.apps import App
    from profctl.recording.backends.base import Target

Device = Annotated[
    str | None, typer.Option(metavar="SERIAL", help="Which Android device, if there are several.")
]


@dataclass(frozen=True)
class AndroidFlags:
    android: Annotated[
        str | None, typer.Option(metavar="PACKAGE", help="An app on an Android device, over adb.")
    ] = None
    device: Device = None

    def app(self, pid: int | None, timeout: float) -> "App | None":
        from profctl.recording.lookup import android_app

        if self.android is None:
            if self.device is not None:
                raise BadInput("--device names only the device.", "Add --android PACKAGE.")
            return None
        if pid is not None:
            raise BadInput("A PID and --android both name a target.", "Keep one of the two.")
        return android_app(self.android.strip(), self.device, timeout)

    def target(self, pid: int | None, remarks: Remarks, timeout: float) -> "Target":
        from profctl.recording.targets import find_target

        return self.app(pid, timeout) or find_target(pid, remarks)


@dataclass(frozen=True)
class RecordingFlags(AndroidFlags):
    """Which recording a command is about, and how long to wait for it."""

    pid: options.Pid = None
    timeout: options.Timeout = DEFAULT_TIMEOUT

    def wanted(self) -> "App | int | None":
        return self.app(self.pid, self.timeout) or self.pid
