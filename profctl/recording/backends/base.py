"""What every way of recording has in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from profctl.android.apps import App
from profctl.profile.model import Profile
from profctl.profile.provenance import Provenance
from profctl.recording.backends.states import BackendStates
from profctl.remarks import Remarks
from profctl.settings.catalogue import Build
from profctl.settings.settings import Settings
from profctl.system.process import OsProcess

Target = OsProcess | App


@dataclass(frozen=True)
class BackendStatus:
    """What a backend finds that its recorder is really doing."""

    active: bool
    paused: bool | None = None  # None where it cannot tell
    configuration: dict[str, Any] | None = None  # Firefox's own account


@dataclass
class Parts:
    """A profile, as the backends put it together."""

    provenance: Provenance
    span: tuple[int, int] | None = None  # the only time that is wanted, by the monotonic clock
    profile: Profile | None = None
    seen_names: set[str] = field(default_factory=set)
    outer_ids: dict[int, int] = field(default_factory=dict)  # by a sandboxed Firefox's own ids
    has_outer_ids: bool = False

    def use_outer_ids(self, sampled: Profile | None = None) -> None:
        """Translates the ids in Firefox's part. It must come before anything is merged with it."""
        from profctl.transform.outer_ids import outer_id, seen_by_sampler, with_outer_ids

        if self.has_outer_ids:
            return
        if self.profile and sampled:
            self.outer_ids = seen_by_sampler(self.profile, sampled) | self.outer_ids
        if self.profile and self.outer_ids:
            self.profile = with_outer_ids(self.profile, self.outer_ids)
            missing = self.provenance.missing_processes
            missing[:] = [outer_id(self.outer_ids, pid) for pid in missing]
        self.has_outer_ids = True


@dataclass
class Backend(ABC):
    """Each command makes it anew, from the recording's state."""

    name: ClassVar[str]
    target: Target
    folder: Path  # private, and kept until the recording is saved
    remarks: Remarks
    timeout: float
    started_at: float
    states: BackendStates
    save: Callable[[], None]  # stores the states, so that a command can carry on after a kill

    @property
    def process(self) -> OsProcess:
        assert isinstance(self.target, OsProcess)
        return self.target

    @property
    def app(self) -> App:
        assert isinstance(self.target, App)
        return self.target

    @property
    def _folders(self) -> list[Path]:
        """Those that may hold its large files. New ones go in the first."""
        spare = self.states.spare_folder
        return [Path(spare), self.folder] if os.path.isdir(spare) else [self.folder]

    @staticmethod
    def limits(settings: Settings, build: Build) -> list[str]:
        """A sentence for each setting that it cannot honour."""
        return []

    @abstractmethod
    def start(self, settings: Settings) -> None:
        """Begin to record."""

    def confirm(self) -> BackendStatus:
        """The last step of starting, taken once the other backends run too."""
        return self.status()

    @abstractmethod
    def status(self) -> BackendStatus: ...

    @abstractmethod
    def set_paused(self, paused: bool) -> None: ...

    def mark(self, text: str) -> bool:
        """False if it cannot; the mark is then added when the profile is saved."""
        return False

    @abstractmethod
    def snapshot(self) -> None:
        """Bring what is recorded so far into the recording's folder, and go on."""

    def carry_on(self) -> bool:
        """The snapshot is saved. True if taking it ended the recording, which now begins anew."""
        return False

    def empty_buffer(self) -> bool:
        """Forget what is recorded so far, and go on. False if it cannot do that just now."""
        return False

    def abandon(self) -> None:
        """End, for a caller that wants nothing more of it."""
        self.halt()

    @abstractmethod
    def halt(self) -> None:
        """Bring all of it into the recording's folder, and end. Safe to repeat at any point."""

    def collect(self) -> None:  # noqa: B027
        """What is left of `halt` and takes long, so that it waits until all have ended."""

    @abstractmethod
    def add_part(self, parts: Parts) -> None:
        """From the recording's folder alone."""

    def release(self) -> None:  # noqa: B027
        """Put back whatever it changed. The recording is saved, or never began."""
