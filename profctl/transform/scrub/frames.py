"""What becomes of a frame's text.

The names of Firefox's own scripts and functions stay, since a reader of the profile needs them. To
know which those are, scrubbing first goes through the frames whose origin is Firefox's scripts, and
learns their names. Only those exact names stay. They stay in every frame, also where a page called
them, so that a function is not split in two.
"""

import re
from functools import cache
from typing import NamedTuple

from profctl.transform.scrub.origins import Origin
from profctl.transform.scrub.public import public
from profctl.transform.scrub.texts import FIREFOX_URL, QUALIFIED_NAME, TextScrubber

_SELF_HOSTED = "self-hosted"  # the script of JavaScript's built-in functions
_TOP_LEVEL = "(root scope) "  # the viewer's name for a script's top level, before its URL
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{1,16}")
_DOM_MEMBER = re.compile(r"(get |set )?([A-Z]|[a-z]+I[A-Z])\w*((\.\w+)+| constructor)", re.ASCII)
_TOPIC = re.compile(r"[A-Za-z_:-]{1,100}")
_SCRIPT_ENDING = re.compile(r":\d+:\d+\)(\[\d+\])?$")
_POSITION = re.compile(r"(:\d{1,12}){1,2}$")
_SOURCE_INDEX = re.compile(r"\[\d{1,12}\]$")
_LONGEST_ENDING = 30  # only this much is searched, since a frame can be very long


class ScriptFrame(NamedTuple):
    """The raw format writes "function (script:line:column)[source]". Only the script is sure."""

    function: str | None  # None at the top level
    script: str
    position: str
    source_index: str


def parse_script_frame(text: str) -> ScriptFrame | None:
    """As the format's reader takes it apart. None if it has neither a position nor a source."""
    source_index = _ending(_SOURCE_INDEX, text)
    text = text.removesuffix(source_index)
    function, location = None, text
    if text.endswith(")"):
        function, has_bracket, location = text[:-1].rpartition(" (")
        if not has_bracket or not _ending(_POSITION, location):
            return None
    position = _ending(_POSITION, location)
    if not position and not source_index:
        return None
    script = location.removesuffix(position).rpartition(" -> ")[2]  # its loaders come before it
    return ScriptFrame(function, script, position, source_index)


def _ending(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.search(text[-_LONGEST_ENDING:])
    return found[0] if found else ""


class FrameScrubber:
    """Call the `learn` methods for the whole profile before any other."""

    def __init__(self, texts: TextScrubber) -> None:
        self._texts, self._pseudonyms = texts, texts.pseudonyms
        self._firefox_scripts = {_SELF_HOSTED}
        self._firefox_functions = {(name, _SELF_HOSTED) for name in public().builtins}
        self.label = cache(self._label)

    def learn_function(self, name: str | None, script: str) -> None:
        """Of a frame whose origin is Firefox's scripts. An extension's may be among those."""
        if FIREFOX_URL.fullmatch(script.partition("?")[0]):
            self._firefox_scripts.add(script)
            if name is not None:
                self._firefox_functions.add((name, script))

    def learn_frame(self, text: str) -> None:
        """The same, from the raw format's text."""
        if frame := parse_script_frame(text):
            self.learn_function(frame.function, frame.script)
        else:
            self.learn_function(None, text)

    def script(self, url: str) -> str:
        if url in self._firefox_scripts:
            return self._texts.loaded_url(url)
        return self._texts.untrusted(url)

    def function(self, name: str, script: str) -> str:
        """Of JavaScript. A site's function names would tell which site it is."""
        if name.startswith(_TOP_LEVEL):
            return _TOP_LEVEL + self.script(name.removeprefix(_TOP_LEVEL))
        if not name or (name, script) in self._firefox_functions:
            return name
        if self._pseudonyms.is_kept_url(script):
            return self._pseudonyms.keep(name)
        return self._pseudonyms.of("function", name)

    def _label(self, text: str) -> str:
        """The first word is Firefox's. What follows is a page's, unless that word says not."""
        is_firefoxs = public().has_numbered_word(text) or _DOM_MEMBER.fullmatch(text)
        if is_firefoxs or _ADDRESS.fullmatch(text):
            return text
        head, space, detail = text.partition(" ")
        if head in public().loading:
            return head + space + self._texts.loaded_url(detail)
        if head in public().dispatching and _TOPIC.fullmatch(detail):
            return text
        if QUALIFIED_NAME.fullmatch(head) or (head and head in public().exact_words):
            return head + space + self._texts.untrusted(detail)
        return self.script(text)

    def frame(self, text: str, origin: Origin) -> str:
        """A frame of the raw format."""
        if origin is Origin.LABEL:
            return self.label(text)
        if origin is Origin.NATIVE and (native := self._native_frame(text)):
            return native
        if frame := parse_script_frame(text):
            location = self.script(frame.script) + frame.position
            if frame.function is None:
                return location + frame.source_index
            function = self.function(frame.function, frame.script)
            return f"{function} ({location}){frame.source_index}"
        # Other recorders have labels too. A script's top level may be a bare URL.
        return self.label(text) if origin is Origin.NATIVE else self.script(text)

    def _native_frame(self, text: str) -> str | None:
        """None unless it is an address, or "function (in library)"."""
        if _ADDRESS.fullmatch(text):
            return text
        name, has_library, ending = text.rpartition(" (in ")
        if not has_library or ")" not in ending or _ending(_SCRIPT_ENDING, ending):
            return None
        library = self._texts.library_name(ending.partition(")")[0])
        return f"{self._texts.native(name)} (in {library})"
