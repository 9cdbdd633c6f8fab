"""What every export format is given."""

from collections.abc import Iterator
from dataclasses import dataclass

from profctl.model.threads import ThreadFilter
from profctl.profile.document import Profile
from profctl.profile.track import Track, tracks
from profctl.profile.window import Window


@dataclass(frozen=True)
class Request:
    profile: Profile
    threads: ThreadFilter
    window: Window
    with_waits: bool = False

    def tracks(self) -> Iterator[Track]:
        """The chosen threads, each with its samples and markers in the window."""
        return tracks(self.profile, self.threads, self.window)
