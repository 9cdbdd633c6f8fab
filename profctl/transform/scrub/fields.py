"""Applies rules to the fields of JSON objects. A field that has no rule is dropped."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from profctl.transform.scrub.texts import TextScrubber

FieldRule = Callable[[Any], Any]  # from a field's value to the one to write
TextRule = Callable[[str], str]

_KEY = re.compile(r"[\w+-]{1,60}( \w{1,20})?", re.ASCII)
_THREAD_NUMBERS = (
    *("registerTime", "unregisterTime", "processStartupTime", "processShutdownTime"),
    *("isMainThread", "isPrivateBrowsing", "userContextId", "usedInnerWindowIDs", "pausedRanges"),
    *("processType", "showMarkersInTimeline"),
)


def is_plain_key(key: str) -> bool:
    """Whether it looks like a name from a program's source, and not like a URL or a sentence."""
    return bool(_KEY.fullmatch(key))


class NewStringTable:
    """Holds only the strings that are still referred to, each as its referrer's rule wrote it."""

    def __init__(self, old: list[str]) -> None:
        self.old, self.new = old, list[str]()
        self._indexes: dict[tuple[int, str], int] = {}

    def index(self, old_index: Any, rule: TextRule) -> Any:
        """Two old strings stay two: naming a frame later replaces its string."""
        if old_index is None or old_index < 0:
            return old_index
        text = rule(self.old[old_index])
        new_index = self._indexes.get((old_index, text))
        if new_index is None:
            new_index = self._indexes[old_index, text] = len(self.new)
            self.new.append(text)
        return new_index


class FieldScrubber:
    """Also has the rules for the small objects that both formats share."""

    def __init__(self, texts: TextScrubber) -> None:
        self._texts = texts
        self.dropped: Counter[str] = Counter()

    def value(self, value: Any, rule: TextRule | None = None) -> Any:
        """Any JSON. Numbers and plain keys stay. Without a `rule`, its texts are untrusted."""
        if isinstance(value, str):
            return (rule or self._texts.untrusted)(value)
        if isinstance(value, list):
            return [self.value(each, rule) for each in value]
        if isinstance(value, dict):
            return {key: self.value(each, rule) for key, each in value.items() if is_plain_key(key)}
        return value

    def with_texts(self, rule: TextRule) -> FieldRule:
        """The rule for a field, all of whose texts follow `rule`."""
        return partial(self.value, rule=rule)

    def rules(self, *untrusted_keys: str, **text_rules: TextRule) -> dict[str, FieldRule]:
        """The fields that are merely named should hold numbers; any text in them is untrusted."""
        found: dict[str, FieldRule] = dict.fromkeys(untrusted_keys, self.value)
        return found | {key: self.with_texts(rule) for key, rule in text_rules.items()}

    def apply(self, fields: Any, rules: Mapping[str, FieldRule]) -> Any:
        if fields is None:
            return None
        self.dropped["field"] += len(fields.keys() - rules.keys())
        return {key: rules[key](value) for key, value in fields.items() if key in rules}

    def libs(self, libs: list[dict[str, Any]]) -> list[dict[str, Any]]:
        texts = self._texts
        rules = self.rules("start", "end", "offset", arch=texts.constant)
        rules |= self.rules(name=texts.library_name, debugName=texts.library_name)
        rules |= self.rules(path=texts.library_path, debugPath=texts.library_path)
        rules |= self.rules(breakpadId=texts.constant, codeId=texts.constant)
        return [self.apply(lib, rules) for lib in libs]

    def pages(self, pages: list[dict[str, Any]]) -> list[dict[str, Any]]:
        rules = self.rules("tabID", "innerWindowID", "embedderInnerWindowID", "browsingContextID")
        rules |= self.rules("isPrivateBrowsing", url=self._texts.loaded_url)
        return [self.apply(page, rules) for page in pages]

    def thread_rules(self) -> dict[str, FieldRule]:
        """For all of a thread but its tables."""
        texts = self._texts
        rules = self.rules(*_THREAD_NUMBERS, pid=texts.id, tid=texts.id)
        rules |= self.rules(name=texts.thread, processName=texts.thread)
        return rules | {"eTLD+1": self.with_texts(texts.site)}
