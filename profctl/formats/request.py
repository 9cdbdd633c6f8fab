"""What every export format is given."""

from collections.abc import Iterator
from dataclasses import dataclass

from profctl.analysis.track import Track, tracks
from profctl.analysis.window import Window
from profctl.formats.gecko.document import Profile
from profctl.settings.threads import ThreadFilter


@dataclass(frozen=True)
class Request:
    profile: Profile
    threads: ThreadFilter
    window: Window
    with_waits: bool = False

    def tracks(self) -> Iterator[Track]:
        """The chosen threads, each with its samples and markers in the window."""
        return tracks(self.profile, self.threads, self.window)
