"""The answers of `profctl markers`, as lines of text."""

from collections.abc import Iterator

from profctl.analysis.markers.search import FoundMarker, MarkerTotal
from profctl.profile.function_names import without_arguments
from profctl.render import words
from profctl.render.terminal.layout import Layout, duration

_FRAMES_SHOWN = 5
_LONGEST_DETAIL = 2000


def totals(found: list[MarkerTotal], layout: Layout) -> Iterator[str]:
    rows = [
        (
            f"{each.count:,}",
            "" if each.total_ms is None else words.at_least(each.total_ms, not each.unfinished),
            *("" if ms is None else duration(ms) for ms in (each.median_ms, each.p95_ms)),
            "" if each.longest_ms is None else duration(each.longest_ms),
            each.name if each.value is None else f"{each.name}: {each.value}",
            each.category,
        )
        for each in found
    ]
    header = (">Count", ">Total", ">Median", ">95%", ">Longest", "*Marker", "*Category")
    return layout.table(header, rows)


def single(found: list[FoundMarker], layout: Layout) -> Iterator[str]:
    rows = [
        (
            "" if each.duration_ms is None else words.at_least(each.duration_ms, each.whole),
            f"{each.start_ms / 1000:z.3f} s",
            each.name,
            f"{each.thread} tid:{each.tid}",
        )
        for each in found
    ]
    header = (">Time", ">At", "*Marker", "*Thread")
    details = ([text[:_LONGEST_DETAIL] for text in _details(each)] for each in found)
    return layout.table_with_details(header, rows, details, below_column=2)


def _details(marker: FoundMarker) -> Iterator[str]:
    if marker.detail and marker.detail not in marker.labelled_fields.values():
        yield marker.detail
    yield from (f"{label}: {text}" for label, text in marker.labelled_fields.items() if text)
    for index, name in enumerate(marker.stack[:_FRAMES_SHOWN]):
        yield f"{'  from' if index else 'Stack:'} {without_arguments(name)}"
