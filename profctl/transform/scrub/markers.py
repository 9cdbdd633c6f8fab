"""Scrubs the payloads of markers, which the raw and the processed format share."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from profctl.profile import ticks
from profctl.transform.scrub.fields import FieldScrubber, NewStringTable, TextRule, is_plain_key
from profctl.transform.scrub.public import public
from profctl.transform.scrub.texts import TextScrubber

_TYPE = re.compile(r"[\w:.-]{1,60}( \w{1,20})?", re.ASCII)
_WITHOUT_TEXT = frozenset((int, float, bool, type(None)))
_LAYOUTS_REMEMBERED = 10_000
_NEW_THREAD_MARKERS = ("NewThread", "NewThread (non-main thread)")
# The markers in which profctl itself says why it saved, and all that it may say in them.
_PROFCTL_MARKERS = ("Trigger", "Process ended")
_PROFCTL_TEXT = re.compile(
    r"exit|(stall|cpu|memory)(:[\d.]{1,9}(%|m?s|m|[kmg]i?b?)?){1,2}"
    r"|was killed by SIG[A-Z]{3,6}|exited with status \d{1,3}",
    re.IGNORECASE,
)


class _PayloadField(NamedTuple):
    key: str
    rule: TextRule
    is_string_index: bool
    may_nest: bool  # otherwise a list or an object in it is dropped


class MarkerScrubber:
    def __init__(self, texts: TextScrubber, fields: FieldScrubber) -> None:
        self._texts, self._fields = texts, fields
        self._kept_windows: set[int] = set()
        self._string_index_fields: dict[str, list[str]] = {}
        self._layout = lru_cache(_LAYOUTS_REMEMBERED)(self._describe_fields)

    def learn_pages(self, pages: list[dict[str, Any]]) -> None:
        """Before any marker, as a kept site's pages keep the names of their marks."""
        for page in pages:
            if self._texts.pseudonyms.is_kept_url(page.get("url", "")):
                self._kept_windows.add(page["innerWindowID"])

    def learn_schemas(self, string_index_fields: dict[str, list[str]]) -> None:
        """Which fields of each type of marker are in the string table."""
        self._string_index_fields |= string_index_fields
        self._layout.cache_clear()

    def drop_if_screenshot(self, payload: Any) -> bool:
        """Counts it. The caller must then leave the whole marker out."""
        if isinstance(payload, dict) and payload.get("type") == "CompositorScreenshot":
            self._fields.dropped["screenshot"] += 1
            return True
        return False

    def payload(self, name: str, payload: Any, strings: NewStringTable) -> dict[str, Any] | None:
        """`name` is the marker's."""
        if not isinstance(payload, dict):
            return None
        kind = str(payload.get("type"))
        scrubbed: dict[str, Any] = {}
        name_rule: TextRule | None = None
        if kind == "UserTiming" and payload.get("innerWindowID") in self._kept_windows:
            name_rule = self._texts.pseudonyms.keep
        elif kind == "Text" and name in _PROFCTL_MARKERS:
            name_rule = self._profctl_text
        elif kind == "Text" and name in _NEW_THREAD_MARKERS:
            name_rule = self._texts.thread
        elif name == ticks.TICK:
            name_rule = self._tick_reason
        elif name == ticks.TIMER:
            name_rule = self._timer_interval
        fields = self._layout(kind, tuple(payload))
        for field, value in zip(fields, payload.values(), strict=True):
            if field is None:
                continue
            key, rule, is_string_index, may_nest = field
            if type(value) in _WITHOUT_TEXT and not is_string_index:  # by far the most
                scrubbed[key] = value
                continue
            if name_rule and key == "name":
                rule = name_rule
            if isinstance(value, str):
                scrubbed[key] = rule(value)
            elif is_string_index and isinstance(value, int):
                scrubbed[key] = strings.index(value, rule)
            elif not isinstance(value, dict | list):
                scrubbed[key] = value
            elif key == "stack" and isinstance(value, dict):
                scrubbed[key] = _backtrace(value)
            elif may_nest or key == "cause":
                scrubbed[key] = self._fields.value(value, rule)
        return scrubbed

    def _describe_fields(self, kind: str, keys: tuple[str, ...]) -> list[_PayloadField | None]:
        return [self._describe_field(kind, key) for key in keys]

    def _describe_field(self, kind: str, key: str) -> _PayloadField | None:
        """None for a field that is dropped."""
        if not is_plain_key(key):
            return None
        texts = self._texts
        is_string_index = key in self._string_index_fields.get(kind, ())
        if f"{kind}.{key}" in public().constants:
            return _PayloadField(key, texts.constant, is_string_index, may_nest=True)
        rules: dict[str, TextRule] = {"type": self._type, "host": texts.site, "by": texts.thread}
        rules |= dict.fromkeys(("otherPid", "tid", "cause"), texts.id)
        return _PayloadField(key, rules.get(key, texts.untrusted), is_string_index, may_nest=False)

    def _type(self, text: str) -> str:
        return text if _is_type(text) else self._texts.untrusted(text)

    def _tick_reason(self, text: str) -> str:
        """One of a few fixed words, so that dropped frames can still be found."""
        return ticks.reason(text) or self._texts.untrusted(text)

    def _timer_interval(self, text: str) -> str:
        """Without its function and script. The interval tells whether it animates the page."""
        timer = ticks.timer(text)
        if timer and timer.call in ("setTimeout", "setInterval"):
            return f"{timer.call} handler with interval {timer.interval_ms}ms"
        return self._texts.untrusted(text)

    def _profctl_text(self, text: str) -> str:
        return text if _PROFCTL_TEXT.fullmatch(text) else self._texts.untrusted(text)


@lru_cache(1024)
def _is_type(text: str) -> bool:
    return bool(_TYPE.fullmatch(text))


def _backtrace(thread: dict[str, Any]) -> dict[str, Any]:
    """The raw format writes a whole thread for a marker's one stack."""
    samples = thread["samples"]
    stack, time = samples["schema"]["stack"], samples["schema"]["time"]
    rows = [[_number(row[stack]), _number(row[time])] for row in samples["data"]]
    ids = {key: _number(thread.get(key)) for key in ("pid", "tid")}
    return {"samples": {"schema": {"stack": 0, "time": 1}, "data": rows}, **ids}


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) else None
