"""What a run was recorded with and on, and the differences in that which spoil a comparison."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from profctl.profile.model import FROM_MARKERS
from profctl.profile.view import ProfileView

_MOST_UNNAMED_GAP = 0.5


class Setup(NamedTuple):
    build: str
    processor: str
    platform: str
    interval: str
    features: str
    threads: str
    recorder: str

    @property
    def machine(self) -> str:
        return ", ".join(filter(None, (self.processor, self.platform)))

    @classmethod
    def of(cls, profile: ProfileView) -> "Setup":
        recorded_settings = profile.provenance.settings if profile.provenance else None
        asked = recorded_settings or profile.configuration
        features, threads = (_listed(asked, key) for key in ("features", "threads"))
        engines = {thread.engine for thread in (*profile.threads, *profile.unchosen)}
        # Beside Firefox, the sampler has threads only in some runs.
        recorder = "the profiler" if None in engines else " and ".join(sorted(map(str, engines)))
        if any(thread.engine == FROM_MARKERS for thread in profile.threads):
            recorder += ", with threads from its markers"
        return cls(
            _build(profile),
            profile.processor,
            profile.platform,
            f"{profile.interval_ms:g} ms",
            features,
            threads,
            recorder,
        )


def _listed(settings: object, key: str) -> str:
    items = settings.get(key) if isinstance(settings, dict) else None
    if not isinstance(items, list):
        return ""
    return ",".join(sorted(map(str, items))) or "none"


def _build(profile: ProfileView) -> str:
    """Two builds of one version are told apart by the id of Gecko's library, or the program's."""
    process = profile.processes[0]
    names = ("libxul.so", "xul.dll", "XUL", process.label)
    ids = (
        f"{library.name} {(library.code_id or library.breakpad_id)[:10]}"
        for name in names
        for library in process.libraries
        if library.name == name and library.breakpad_id
    )
    details = ", ".join(filter(None, (profile.build_id, next(ids, ""))))
    return (profile.product or "unknown") + (f" ({details})" if details else "")


def known(setups: Sequence[Setup], field: str) -> list[str]:
    return sorted({getattr(setup, field) for setup in setups} - {""})


def differences(before: Sequence[Setup], after: Sequence[Setup]) -> Iterator[str]:
    for side, setups in (("before", before), ("after", after)):
        if len(builds := known(setups, "build")) > 1:
            yield f"The runs {side} are of several builds: {'; '.join(builds)}."
    for field in Setup._fields:
        if field == "build":  # the sides are meant to differ in that
            continue
        old, new = known(before, field), known(after, field)
        if old and new and len({*old, *new}) > 1:
            yield (
                f"The runs differ in their {field}, which changes the times: "
                f"{' or '.join(old)} before, and {' or '.join(new)} after."
            )


def symbol_differences(
    before: Sequence[Mapping[str, float]], after: Sequence[Mapping[str, float]]
) -> Iterator[str]:
    """Each run gives, by library, the share of its self time there that has no name."""
    for library in sorted({name for run in (*before, *after) for name in run}):
        shares = [[run[library] for run in side if library in run] for side in (before, after)]
        if all(shares):
            old, new = map(fmean, shares)
            if abs(old - new) > _MOST_UNNAMED_GAP:
                yield (
                    f"The symbols differ: {old:.0%} of the time in {library} has no name before, "
                    f"and {new:.0%} after, so its functions cannot be matched. "
                    "`profctl symbolicate` fetches names."
                )
