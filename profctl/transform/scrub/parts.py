"""The parts that the raw and the processed format share. A field that has no rule is dropped."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any

from profctl.formats.gecko.document import MONOTONIC_START
from profctl.transform.scrub.texts import Texts, public

Rule = Callable[[Any], Any]
Rewrite = Callable[[str], str]

_KEY = re.compile(r"[\w+-]{1,60}( \w{1,20})?", re.ASCII)
_ID = re.compile(r"\d{1,20}(\.\d{1,6})?")
_TYPE = re.compile(r"[\w:.-]{1,60}( \w{1,20})?", re.ASCII)
_PRODUCT = re.compile(r"(Firefox|Nightly|Thunderbird|Fenix|Focus|GeckoView)( [\d.ab]+(esr)?)?")
_PROCESSOR = re.compile(r"[\w .+()@/-]{0,80}")
_PLACE = re.compile(r"(^|\W)[/\\]\w|://|\w@\w")  # a path, a URL or an address
_GAP = re.compile(r"Firefox's own part [\w ,]+\.", re.ASCII)
_META_NUMBERS = (
    *("version", "preprocessedProfileVersion", "startTime", MONOTONIC_START, "endTime", "interval"),
    *("profilingStartTime", "profilingEndTime", "contentEarliestTime", "shutdownTime", "debug"),
    *("stackwalk", "gcpoison", "asyncstack", "processType", "physicalCPUs", "logicalCPUs"),
    *("symbolicated", "presymbolicated", "symbolicationNotSupported", "usesOnlyOneStackType"),
    *("doesNotUseFrameImplementation", "sourceCodeIsNotOnSearchfox", "keepProfileThreadOrder"),
    *("initialVisibleThreads", "initialSelectedThreads", "pausedRanges"),
)
_META_CONSTANTS = ("platform", "oscpu", "misc", "abi", "toolkit", "appBuildID", "updateChannel")
_THREAD_NUMBERS = (
    *("registerTime", "unregisterTime", "processStartupTime", "processShutdownTime"),
    *("isMainThread", "isPrivateBrowsing", "userContextId", "usedInnerWindowIDs", "pausedRanges"),
    *("processType", "showMarkersInTimeline"),
)


class Strings:
    """A new string table, with only what is referred to."""

    def __init__(self, old: list[str]) -> None:
        self.old, self.new = old, list[str]()
        self._indexes: dict[tuple[int, str], int] = {}

    def index(self, old: Any, rewrite: Rewrite) -> Any:
        """Two old strings stay two: naming a frame later replaces its string."""
        if old is None or old < 0:
            return old
        key = old, rewrite(self.old[old])
        if (new := self._indexes.setdefault(key, len(self.new))) == len(self.new):
            self.new.append(key[1])
        return new


class Parts:
    def __init__(self, kept: Iterable[str]) -> None:
        self.texts = Texts(kept)
        self.dropped: Counter[str] = Counter()
        self._kept_windows: set[int] = set()
        self._indexed: dict[str, list[str]] = {}
        self._fields = cache(self._field_rule)

    def value(self, value: Any, rewrite: Rewrite | None = None) -> Any:
        """Numbers stay, and so do keys that look like a program's own."""
        if isinstance(value, str):
            return (rewrite or self.texts.any)(value)
        if isinstance(value, list):
            return [self.value(each, rewrite) for each in value]
        if isinstance(value, dict):
            return {k: self.value(each, rewrite) for k, each in value.items() if _is_key(k)}
        return value

    def by(self, rewrite: Rewrite) -> Rule:
        return partial(self.value, rewrite=rewrite)

    def rules(self, *keys: str, **rewrites: Rewrite) -> dict[str, Rule]:
        return dict.fromkeys(keys, self.value) | {k: self.by(each) for k, each in rewrites.items()}

    def pick(self, fields: Any, rules: Mapping[str, Rule]) -> Any:
        if fields is None:
            return None
        self.dropped["field"] += len(fields.keys() - rules.keys())
        return {key: rules[key](value) for key, value in fields.items() if key in rules}

    def id(self, text: str) -> str:
        return text if _ID.fullmatch(text) else self.texts.any(text)

    def meta(self, meta: dict[str, Any]) -> dict[str, Any]:
        texts, constant = self.texts, self.texts.constant
        settings = self.rules("interval", "capacity", "duration", "interval_ms", "buffer_bytes")
        settings |= self.rules("sampler", features=constant, threads=texts.thread_filter)
        notes = self.rules("version", "missingProcesses", "lostSamples", "samplerWrapped")
        notes |= self.rules("samplerPrivileged", "cutShortMs")
        notes |= self.rules(backends=constant, endings=constant, target=self._product)
        notes |= dict.fromkeys(("notHonoured", "incomplete"), self.by(_reason))
        notes["settings"] = partial(self.pick, rules=settings)
        rules = self.rules(*_META_NUMBERS, product=self._product, CPUName=self._processor)
        rules |= dict.fromkeys((*_META_CONSTANTS, "sampleUnits"), self.by(self._unit_or_constant))
        rules |= dict.fromkeys(("categories", "markerSchema"), self._declared)
        rules |= {"configuration": notes["settings"], "profctl": partial(self.pick, rules=notes)}
        picked: dict[str, Any] = self.pick(meta, rules | {"extensions": self._extensions})
        return picked

    def _unit_or_constant(self, text: str) -> str:
        return text if text == "µs" else self.texts.constant(text)

    def _product(self, text: str) -> str:
        """Other tools put a command line here."""
        return text if _PRODUCT.fullmatch(text) else self.texts.any(text)

    def _processor(self, text: str) -> str:
        return self.texts.pseudonyms.stays(text) if _PROCESSOR.fullmatch(text) else ""

    def _declared(self, value: Any) -> Any:
        """Categories and types of marker, which a program names in its source code."""
        if isinstance(value, list):
            return list(map(self._declared, value))
        if isinstance(value, dict):
            fields = ((key, each) for key, each in value.items() if _is_key(key))
            return {k: (self.value if k == "value" else self._declared)(x) for k, x in fields}
        return self.texts.any(value) if isinstance(value, str) and _PLACE.search(value) else value

    def _type(self, text: str) -> str:
        return text if _TYPE.fullmatch(text) else self.texts.any(text)

    def _extensions(self, table: Any) -> Any:
        extension = self.texts.pseudonyms.extension
        rewrites: dict[str, Rewrite] = {"id": extension}
        rewrites["name"] = partial(self.texts.pseudonyms.of, "text")
        if table is None or "schema" not in table:
            return self.pick(table, self.rules("length", "baseURL", **rewrites))
        columns = {position: rewrites.get(key) for key, position in table["schema"].items()}
        rows = [[self.value(x, columns.get(n)) for n, x in enumerate(row)] for row in table["data"]]
        return {"schema": self.value(table["schema"]), "data": rows}

    def libs(self, libs: list[dict[str, Any]]) -> list[dict[str, Any]]:
        name, path, constant = self.texts.library_name, self.texts.library_path, self.texts.constant
        rules = self.rules("start", "end", "offset", name=name, debugName=name, arch=constant)
        rules |= self.rules(path=path, debugPath=path, breakpadId=constant, codeId=constant)
        return [self.pick(lib, rules) for lib in libs]

    def pages(self, pages: list[dict[str, Any]] | None) -> list[dict[str, Any]]:
        """Before any marker, as a kept site's pages keep the names of their marks."""
        is_kept = self.texts.pseudonyms.is_kept_url
        self._kept_windows |= {p["innerWindowID"] for p in pages or () if is_kept(p.get("url", ""))}
        rules = self.rules("tabID", "innerWindowID", "embedderInnerWindowID", "browsingContextID")
        rules |= self.rules("isPrivateBrowsing", url=self.texts.script)
        return [self.pick(page, rules) for page in pages or ()]

    def thread_rules(self) -> dict[str, Rule]:
        texts = self.texts
        rules = self.rules(*_THREAD_NUMBERS, pid=self.id, tid=self.id)
        rules |= self.rules(name=texts.thread, processName=texts.thread)
        return rules | {"eTLD+1": self.by(texts.site)}

    def learn(self, indexed: dict[str, list[str]]) -> None:
        """Which fields of each type of marker are in the string table."""
        self._indexed |= indexed
        self._fields.cache_clear()

    def is_dropped(self, payload: Any) -> bool:
        is_picture = isinstance(payload, dict) and payload.get("type") == "CompositorScreenshot"
        self.dropped["screenshot"] += is_picture
        return is_picture

    def payload(self, payload: Any, strings: Strings) -> dict[str, Any] | None:
        if not isinstance(payload, dict):
            return None
        kind, found = str(payload.get("type")), dict[str, Any]()
        is_kept = kind == "UserTiming" and payload.get("innerWindowID") in self._kept_windows
        for key, value in payload.items():
            if (rule := self._fields(kind, key)) is None:
                continue
            rewrite, is_indexed, may_nest = rule
            if is_kept and key == "name":
                rewrite = self.texts.pseudonyms.stays
            if isinstance(value, str):
                found[key] = rewrite(value)
            elif is_indexed and isinstance(value, int):
                found[key] = strings.index(value, rewrite)
            elif not isinstance(value, dict | list):
                found[key] = value
            elif key == "stack" and isinstance(value, dict):
                found[key] = _backtrace(value)
            elif may_nest or key == "cause":
                found[key] = self.value(value, rewrite)
        return found

    def _field_rule(self, kind: str, key: str) -> tuple[Rewrite, bool, bool] | None:
        if not _is_key(key):
            return None
        constants, texts = public()["constants"], self.texts
        is_constant = f"{kind}.{key}" in constants
        special: dict[str, Rewrite] = {"host": texts.site, "by": texts.thread, "otherPid": self.id}
        special |= {"tid": self.id, "cause": self.id, "type": self._type}
        rewrite = texts.constant if is_constant else special.get(key, texts.any)
        return rewrite, key in self._indexed.get(kind, ()), is_constant


def _reason(text: str) -> str:
    return gap[0] if (gap := _GAP.match(text)) else "The reason was scrubbed."


def _is_key(key: str) -> bool:
    return bool(_KEY.fullmatch(key))


def _backtrace(thread: dict[str, Any]) -> dict[str, Any]:
    """The raw format writes a whole thread for a marker's one stack."""
    samples = thread["samples"]
    stack, time = samples["schema"]["stack"], samples["schema"]["time"]
    rows = [[_number(row[stack]), _number(row[time])] for row in samples["data"]]
    ids = {key: _number(thread.get(key)) for key in ("pid", "tid")}
    return {"samples": {"schema": {"stack": 0, "time": 1}, "data": rows}, **ids}


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) else None
