"""Scrubs `meta`, which the raw and the processed format share."""

import re
from functools import partial
from typing import Any

from profctl.formats.gecko.document import MONOTONIC_START, SCRUBBED
from profctl.transform.scrub.fields import FieldRule, FieldScrubber, TextRule, is_plain_key
from profctl.transform.scrub.texts import TextScrubber

_PRODUCT = re.compile(r"(Firefox|Nightly|Thunderbird|Fenix|Focus|GeckoView)( [\d.ab]+(esr)?)?")
_PROCESSOR = re.compile(r"[\w .+()@/-]{0,80}")
_PATH_URL_OR_MAIL = re.compile(r"(^|\W)[/\\]\w|://|\w@\w")
_PUBLIC_REASON = re.compile(r"Firefox's own part [\w ,]+\.", re.ASCII)
_NUMBERS = (
    *("version", "preprocessedProfileVersion", "startTime", MONOTONIC_START, "endTime", "interval"),
    *("profilingStartTime", "profilingEndTime", "contentEarliestTime", "shutdownTime", "debug"),
    *("stackwalk", "gcpoison", "asyncstack", "processType", "physicalCPUs", "logicalCPUs"),
    *("symbolicated", "presymbolicated", "symbolicationNotSupported", "usesOnlyOneStackType"),
    *("doesNotUseFrameImplementation", "sourceCodeIsNotOnSearchfox", "keepProfileThreadOrder"),
    *("initialVisibleThreads", "initialSelectedThreads", "pausedRanges", SCRUBBED),
)
_CONSTANTS = (
    *("platform", "oscpu", "misc", "abi", "toolkit", "appBuildID", "updateChannel"),
    "sampleUnits",
)


class MetaScrubber:
    def __init__(self, texts: TextScrubber, fields: FieldScrubber) -> None:
        self._texts, self._fields = texts, fields

    def meta(self, meta: dict[str, Any]) -> dict[str, Any]:
        fields = self._fields
        rules = fields.rules(*_NUMBERS, product=self._product, CPUName=self._processor)
        rules |= dict.fromkeys(_CONSTANTS, fields.with_texts(self._unit_or_constant))
        rules |= dict.fromkeys(("categories", "markerSchema"), self._declarations)
        rules["configuration"] = self._settings
        rules["profctl"] = self._provenance
        rules["extensions"] = self._extensions
        scrubbed: dict[str, Any] = fields.apply(meta, rules)
        return scrubbed | {SCRUBBED: True}

    def _settings(self, settings: Any) -> Any:
        """Firefox's, or profctl's."""
        fields, texts = self._fields, self._texts
        rules = fields.rules("interval", "capacity", "duration", "interval_ms", "buffer_bytes")
        rules |= fields.rules("sampler", features=texts.constant, threads=texts.thread_filter)
        return fields.apply(settings, rules)

    def _provenance(self, provenance: Any) -> Any:
        fields, constant = self._fields, self._texts.constant
        rules: dict[str, FieldRule] = {"settings": self._settings}
        rules |= fields.rules("version", "missingProcesses", "lostSamples", "samplerWrapped")
        rules |= fields.rules("samplerPrivileged", "cutShortMs", "leftRunning", "unseenCpuMs")
        rules |= fields.rules(backends=constant, endings=constant, target=self._product)
        rules |= fields.rules(notHonoured=_reason, incomplete=_reason)
        return fields.apply(provenance, rules)

    def _unit_or_constant(self, text: str) -> str:
        return text if text == "µs" else self._texts.constant(text)

    def _product(self, text: str) -> str:
        """Other tools put a command line here."""
        return text if _PRODUCT.fullmatch(text) else self._texts.untrusted(text)

    def _processor(self, text: str) -> str:
        return self._texts.pseudonyms.keep(text) if _PROCESSOR.fullmatch(text) else ""

    def _declarations(self, value: Any) -> Any:
        """Categories and types of marker, which a program names in its source code."""
        if isinstance(value, list):
            return list(map(self._declarations, value))
        if isinstance(value, dict):
            # The key "value" holds a fixed text that is shown with each marker, and may be data.
            return {
                key: self._fields.value(each) if key == "value" else self._declarations(each)
                for key, each in value.items()
                if is_plain_key(key)
            }
        if isinstance(value, str) and _PATH_URL_OR_MAIL.search(value):
            return self._texts.untrusted(value)
        return value

    def _extensions(self, table: Any) -> Any:
        fields, pseudonyms = self._fields, self._texts.pseudonyms
        rules: dict[str, TextRule] = {"id": pseudonyms.extension}
        rules["name"] = partial(pseudonyms.of, "text")
        if table is None or "schema" not in table:  # the processed format has a list per column
            return fields.apply(table, fields.rules("length", "baseURL", **rules))
        by_column = {column: rules.get(key) for key, column in table["schema"].items()}
        rows = [
            [fields.value(cell, by_column.get(column)) for column, cell in enumerate(row)]
            for row in table["data"]
        ]
        return {"schema": fields.value(table["schema"]), "data": rows}


def _reason(text: str) -> str:
    """One of profctl's stored sentences on what a profile lacks. Most may name a path."""
    found = _PUBLIC_REASON.match(text)
    return found[0] if found else "The reason was scrubbed."
