"""The part of a profile that a command was asked about. `transform.narrowing` makes it."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields

from profctl.profile.model import Marker, MarkerFilter, Profile, Thread
from profctl.profile.samples import ACTIVE, ALL_TIME, Samples, State, Window


def _leave_unnamed(*threads: Thread) -> None:
    pass


@dataclass(eq=False)
class ProfileView(Profile):
    """It shares its threads with the profile, and keeps the times of the whole recording.

    `threads` has only the chosen ones.
    """

    between: Window | None = None  # `--between`
    during: dict[Thread, Sequence[float]] | None = None  # `--during`, as `samples.edges`
    counted: tuple[State, ...] = ACTIVE  # the states that count as a function's time
    unchosen: list[Thread] = field(default_factory=list)  # those that `--threads` left out
    # Gives threads their names if they have none yet, as when a stall leads to an unchosen one.
    name_frames: Callable[..., None] = _leave_unnamed

    @classmethod
    def of(cls, profile: Profile) -> "ProfileView":
        """All of a profile. A view stays as it is."""
        if isinstance(profile, ProfileView):
            return profile
        view = cls(**{each.name: getattr(profile, each.name) for each in fields(Profile)})
        view.extent = profile.extent
        return view

    @property
    def window(self) -> Window:
        return self.between or super().window

    @property
    def is_whole(self) -> bool:
        """Whether all of its time is looked at."""
        return self.between is None and self.during is None

    def samples(self, thread: Thread) -> Samples:
        """The thread's samples in the window."""
        # The very first sample stands for a moment before it, which must not be cut off.
        is_from_start = self.window.start <= self.extent[1].start
        start = float("-inf") if is_from_start else self.window.start
        found = thread.samples(Window(start, self.window.end))
        return found if self.during is None else found.only(self.during[thread], self.interval_ms)

    def markers(
        self, thread: Thread, wanted: MarkerFilter = lambda name, is_interval: True
    ) -> Iterator[Marker]:
        """The thread's markers that touch the window."""
        if self.is_whole:
            return thread.markers(wanted)
        return (each for each in thread.markers(wanted) if self.touches(thread, each))

    def chosen_ms(self, thread: Thread, span: Window) -> float:
        """How much of `span` is in the part that is looked at."""
        window = self.between or ALL_TIME
        span = Window(max(span.start, window.start), min(span.end, window.end))
        if self.during is None:
            return max(0.0, span.duration)
        edges = self.during[thread]
        first = bisect_right(edges, span.start) // 2 * 2  # a marker's start has an even index
        starts = range(first, bisect_left(edges, span.end), 2)
        return sum((span.overlap(Window(edges[at], edges[at + 1])) for at in starts), 0.0)

    def touches(self, thread: Thread, span: Marker | Window) -> bool:
        """Whether some of `span` is in the part that is looked at."""
        if self.between and (span.end < self.between.start or span.start > self.between.end):
            return False
        if self.during is None:
            return True
        edges = self.during[thread]
        following = bisect_left(edges, span.start)
        starts_inside = following % 2 == 1
        return starts_inside or (following < len(edges) and edges[following] <= span.end)
