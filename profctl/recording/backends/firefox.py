"""What the backends that drive Firefox's own profiler share."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from profctl.firefox.gecko import Gecko, as_gecko
from profctl.profile.samples import Window
from profctl.recording.backends.base import Backend, Parts
from profctl.remarks import Remarks
from profctl.settings.catalogue import Build, catalogue
from profctl.settings.settings import Settings
from profctl.settings.threads import MAIN_THREAD, with_other_pids
from profctl.settings.units import ENTRY_BYTES, format_bytes
from profctl.transform.marks import Mark

if TYPE_CHECKING:
    from profctl.formats.gecko.document import GeckoProcess

SMALLEST_BUFFER, LARGEST_BUFFER = 128 << 20, 2 << 30
_EMPTIED = "Firefox's own part begins where `watch` last emptied its buffer."
_RESTARTED = "Firefox's own part begins at the last capture, as a signal cannot save and go on."


def configuration(settings: Settings, build: Build) -> dict[str, Any]:
    """The settings in the form of a profile's `meta.configuration`."""
    return {
        "features": sorted(settings.features & build.bits.keys(), key=build.bits.__getitem__),
        "threads": list(settings.threads),
        "interval": settings.interval_ms,
        "capacity": min(max(settings.buffer_bytes, SMALLEST_BUFFER), LARGEST_BUFFER) // ENTRY_BYTES,
    }


def with_main_threads(threads: list[str]) -> list[str]:
    """Firefox is asked for every main thread; those with no match beside them go when saving."""
    has_them = any(each == "*" or each.lower() in MAIN_THREAD.lower() for each in threads)
    return threads if has_them else [*threads, MAIN_THREAD]


def with_pids(configuration: dict[str, Any], new_pids: dict[int, int]) -> dict[str, Any]:
    """In a sandbox, Firefox knows each `pid:N` by another number than the user does."""
    if not new_pids:
        return configuration
    threads = with_other_pids(configuration.get("threads", ()), lambda pid: new_pids.get(pid, pid))
    return configuration | {"threads": threads}


def differences(wanted: dict[str, Any], actual: dict[str, Any]) -> list[str]:
    """A sentence for each way in which Firefox's account is not what it was given."""
    found = []
    asked, active = set(wanted["features"]), set(actual.get("features", ()))
    if asked - active:
        found.append(f"Firefox did not turn on {', '.join(sorted(asked - active))}.")
    if active - asked:
        found.append(f"Firefox also turned on {', '.join(sorted(active - asked))}.")
    expected = wanted | {"threads": with_main_threads(wanted["threads"])}
    found += [
        f"Firefox has {key} {actual.get(key)}, not {expected[key]}."
        for key in ("threads", "interval", "capacity")
        if actual.get(key) != expected[key]
    ]
    return found


class FirefoxBackend(Backend):
    """Firefox's part is one file in the recording's folder, whichever way it got there."""

    _accepted: "GeckoProcess | None" = None

    @staticmethod
    def limits(settings: Settings, build: Build) -> list[str]:
        found = []
        if not SMALLEST_BUFFER <= settings.buffer_bytes <= LARGEST_BUFFER:
            kept = format_bytes(configuration(settings, build)["capacity"] * ENTRY_BYTES)
            asked = format_bytes(settings.buffer_bytes)
            found.append(f"Firefox's buffer will be {kept}; only the sampler's will be {asked}.")
        known = catalogue()
        idle = [name for name in known if name in settings.features and known[name].nightly_only]
        if idle and not build.is_nightly:
            found.append(
                f"Only Nightly records file I/O; this build accepts {', '.join(idle)} and records "
                "nothing. `profctl startup --io` traces it instead."
            )
        return found

    @property
    def part(self) -> Path:
        paths = [folder / "firefox.json" for folder in self._folders]
        return next(filter(Path.exists, paths), paths[0])

    @property
    def candidate(self) -> Path:
        """Where a new part waits to be accepted."""
        return self._folders[0] / "firefox.new"

    @property
    def exited_children(self) -> list[Path]:
        """Firefox hands over the profile of a child that has exited only once."""
        return sorted(path for folder in self._folders for path in folder.glob("exited-*.json"))

    def accept(self) -> "GeckoProcess":
        """Make the candidate the part, unless it is damaged. `add_part` need not read it again."""
        from profctl.formats.gecko.files import load

        remarks, self._accepted = Remarks(), None
        document = load(self.candidate, remarks)
        self.replace_part()
        self._accepted = None if remarks.notes or remarks.warnings else document
        return document

    def replace_part(self) -> None:
        earlier = self.part
        if self.candidate.replace(self.candidate.with_name(earlier.name)) != earlier:
            earlier.unlink(missing_ok=True)

    def is_alive(self) -> bool:
        return self.target.is_alive()

    def local_gecko(self) -> Gecko | None:
        return as_gecko(self.process) if self.is_alive() else None

    def own_configuration(self) -> dict[str, Any]:
        """What was asked for, with the PIDs that Firefox knows."""
        state = self.states.firefox
        inner_ids = {outer: inner for inner, outer in state.outer_ids.items()}
        return with_pids(state.configuration, inner_ids) if state.configuration else {}

    def note_family(self) -> None:
        """Just before Firefox saves: the children to expect, and the user's ids for all of it."""
        gecko, state = self.local_gecko(), self.states.firefox
        state.children = gecko.expected_children() if gecko else []
        if gecko:
            state.outer_ids |= gecko.process.outer_ids()

    def name_stuck_children(self) -> str:
        """Sentences to append to an error: Firefox waits for every child while it saves.

        A child answers from a thread of its own, so a tab that merely spins is no obstacle.
        """
        gecko = self.local_gecko()
        sentences = ""
        for child in gecko.profiled_children() if gecko else ():
            if child.is_frozen():
                reason = "it is stopped, and SIGCONT resumes it"
            elif child.is_held_by_debugger():
                reason = "a debugger has stopped it"
            elif child.is_in_uninterruptible_wait():
                reason = "it is waiting for a disk or a driver"
            else:
                continue
            sentences += f" Child process {child.pid} ({child.name()}) does not answer: {reason}."
        return sentences

    def note_collected(self, gap: str | None = None) -> None:
        state = self.states.firefox
        state.collected, state.gap = True, state.gap if gap is None else gap
        self.save()

    def add_part(self, parts: Parts) -> None:
        from profctl.formats.gecko.cropping import crop
        from profctl.formats.gecko.files import load
        from profctl.formats.gecko.losses import drop_paused_samples
        from profctl.formats.gecko.reader import to_profile

        state, provenance = self.states.firefox, parts.provenance
        if not self.part.exists():
            provenance.incomplete.append(state.gap or "Firefox's own part is missing.")
            return
        if state.gap:
            provenance.incomplete.append(state.gap)
        document, self._accepted = self._accepted or load(self.part, self.remarks), None
        pids = {thread.pid for process in document.walk() for thread in process.threads}
        for earlier in self.exited_children:
            for child in load(earlier, self.remarks).processes:
                if pids.isdisjoint(thread.pid for thread in child.threads):
                    document.processes.append(child)
        drop_paused_samples(document)
        parts.profile = to_profile(document)
        if parts.span:
            crop(document, Window(*(Mark.at(each).time_in(parts.profile) for each in parts.span)))
            parts.profile = to_profile(document)
        elif state.restarted:
            provenance.incomplete.append(_RESTARTED)
        elif state.emptied:
            provenance.incomplete.append(_EMPTIED)
        provenance.missing_processes = [pid for pid in state.children if pid not in pids]
        parts.outer_ids = dict(state.outer_ids)
        wanted, actual = self.own_configuration(), parts.profile.configuration
        if wanted and actual:
            known = provenance.not_honoured
            known += [each for each in differences(wanted, actual) if each not in known]
            if actual.get("threads") == with_main_threads(wanted["threads"]):
                actual["threads"] = wanted["threads"]  # as the saved file will be
