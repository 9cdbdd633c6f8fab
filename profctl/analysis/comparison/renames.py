"""Scripts, libraries and processes that have one name before, and another after."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from profctl.analysis.comparison.keys import FigureKey

_LEAST_OVERLAP = 0.5
_MOST_PARTS = 16  # of a path
_NOUNS = {"js": "script", "native": "library", "thread": "process"}  # for a key's origin


class ScriptNames:
    """Two builds are often served from two places, so a script goes by the end of its path.

    That is its file's name, and as many folders as tell it from its namesakes in one run. A folder
    that only one side has is the build's own, and is dropped.
    """

    def __init__(self) -> None:
        self._lengths: dict[str, int] = defaultdict(lambda: 1)  # by the file's name
        self._endings: tuple[set[str], set[str]] = set(), set()  # of each side's paths

    def add_run(self, side: int, keys: Iterable[FigureKey]) -> None:
        namesakes = defaultdict(list)
        for path in {key.origin for key in keys if key.kind == "js"}:
            parts = path.split("/")
            namesakes[parts[-1]].append(parts)
            self._endings[side].update(_endings(parts))
        for name, paths in namesakes.items():
            while len({tuple(parts[-self._lengths[name] :]) for parts in paths}) < len(paths):
                self._lengths[name] += 1

    def shortened(self, key: tuple[str, str, str]) -> FigureKey:
        name, kind, origin = key
        if kind == "js":
            parts = origin.split("/")
            endings = _endings(parts[-self._lengths[parts[-1]] :])
            shared = (each for each in endings if all(each in side for side in self._endings))
            origin = next(shared, endings[0])
        return FigureKey(name, kind, origin)


def _endings(parts: list[str]) -> list[str]:
    """The longest first."""
    return ["/".join(parts[at:]) for at in range(max(0, len(parts) - _MOST_PARTS), len(parts))]


def renamed_origins(
    before: Iterable[FigureKey], after: Iterable[FigureKey], pages: set[str]
) -> dict[str, str]:
    """Pairs an origin that only one side has with the one that holds the most of the same names."""
    old, new = _names(before, pages), _names(after, pages)
    holders: dict[tuple[str, str], list[str]] = defaultdict(list)
    for origin in new.keys() - old.keys():
        for name in new[origin]:
            holders[name].append(origin)
    pairs = []
    for origin in old.keys() - new.keys():
        shared_names = Counter(other for name in old[origin] for other in holders[name])
        for other, shared in shared_names.items():
            overlap = shared / min(len(old[origin]), len(new[other]))
            pairs.append((overlap, shared, origin, other))
    found: dict[str, str] = {}
    taken = set()
    for overlap, _, origin, other in sorted(pairs, reverse=True):
        if overlap >= _LEAST_OVERLAP and origin not in found and other not in taken:
            found[origin] = other
            taken.add(other)
    return found


def in_words(origins: dict[str, str], keys: Iterable[FigureKey], pages: set[str]) -> list[str]:
    """Each rename, with the kind of thing that was renamed."""
    nouns = {key.origin: _NOUNS[key.kind] for key in keys if key.kind in _NOUNS}
    nouns |= dict.fromkeys(pages, "page")
    return [f"the {nouns[old]} '{old}' is now '{new}'" for old, new in origins.items()]


def _names(keys: Iterable[FigureKey], pages: set[str]) -> dict[str, set[tuple[str, str]]]:
    names: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for name, kind, origin in keys:
        # Firefox gives the same labels and markers to every image, style sheet and request, so
        # those tell only of a page. And every script's anonymous code has the same name.
        is_telling = kind in ("js", "native", "thread") or (origin in pages and kind != "request")
        if origin and is_telling and not name.startswith(("(", "<")):
            names[origin].add((name, kind))
    return names
