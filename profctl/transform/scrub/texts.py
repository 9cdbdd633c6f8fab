"""What becomes of a text that is not a frame, by the kind of field that it stands in."""

import re
from collections.abc import Iterable
from functools import cache

from profctl.profile.causes import BRIEF_WAIT, WaitKind
from profctl.profile.libraries import file_name
from profctl.settings.threads import ThreadFilter
from profctl.transform.scrub.native_paths import public_function_name, public_source_file
from profctl.transform.scrub.pseudonyms import Pseudonyms
from profctl.transform.scrub.public import public

QUALIFIED_NAME = re.compile(r"[A-Za-z_]\w*(::~?\w+)+", re.ASCII)
FIREFOX_URL = re.compile(r"(chrome|resource|moz-src)://[\w./-]+|self-hosted", re.ASCII)
_CONSTANT = re.compile(r"[\w .:|/<>~#()-]{0,100}", re.ASCII)
_ID = re.compile(r"\d{1,20}(\.\d{1,6})?")
_NUMBERED_MARKER = re.compile(r"(Load \d+: |tid \d+ )(.*)", re.DOTALL)
_SYSTEM_FOLDER = re.compile(
    r"(/usr)?/(lib\w*|s?bin)/|/(snap/firefox|system|apex|System/Library)/|[A-Z]:\\Windows\\", re.I
)
_KERNEL_OBJECT = re.compile(r"(pipe|socket):\[\d+\]|anon_inode:\[?\w+\]?|lock 0x[0-9a-f]+|\.\.\.")


class TextScrubber:
    """Each method takes a text, and returns the one to write."""

    def __init__(self, kept_hosts: Iterable[str]) -> None:
        self.pseudonyms = Pseudonyms(kept_hosts)
        self.has_dropped_library_path = False
        # A profile repeats these texts very often.
        self.untrusted, self.native = cache(self._untrusted), cache(self._native)
        self.marker_name, self.constant = cache(self._marker_name), cache(self._constant)
        self.loaded_url = cache(self._loaded_url)

    def _untrusted(self, text: str, kind: str = "text") -> str:
        """For whatever a page or a user may have written. It stays only if it is listed."""
        if text in public().exact_words:
            return text
        if text.startswith(("/", "\\\\")) or text[1:3] == ":\\":
            return self.pseudonyms.path(text)
        return self.pseudonyms.url(text) or self.pseudonyms.of(kind, text)

    def _constant(self, text: str) -> str:
        """For a field that Firefox fills from its own source code."""
        return text if _CONSTANT.fullmatch(text) and "//" not in text else self.untrusted(text)

    def id(self, text: str) -> str:
        """Of a process or a thread."""
        return text if _ID.fullmatch(text) else self.untrusted(text)

    def thread(self, name: str) -> str:
        return name if public().has_numbered_word(name) else self.untrusted(name, "thread")

    def thread_filter(self, text: str) -> str:
        if re.fullmatch(r"\*|pid:\d+", text):
            return text
        is_part_of_word = any(text.lower() in word.lower() for word in public().words)
        return text if is_part_of_word else self.thread(text)

    def site(self, text: str) -> str:
        """A host, or an origin."""
        if not text:
            return text
        return self.pseudonyms.url(text) or self.pseudonyms.host(text)

    def _loaded_url(self, url: str) -> str:
        """For a field in which Firefox notes what it really loaded. Only a query is free text."""
        path, has_query, _ = url.partition("?")
        if not FIREFOX_URL.fullmatch(path) and path not in public().about_pages:
            return self.untrusted(url)
        return f"{path}?{self.pseudonyms.of('text', url)}" if has_query else path

    def _native(self, name: str) -> str:
        self.pseudonyms.note_private_names(name)
        return public_function_name(name)

    def source_file(self, path: str) -> str:
        self.pseudonyms.note_private_names(path)
        return public_source_file(path)

    def library_name(self, path: str) -> str:
        self.pseudonyms.note_private_names(path)
        return self.pseudonyms.keep(re.split(r"[/\\]", path)[-1])

    def library_path(self, path: str) -> str:
        """A system library keeps its path, so that its symbols can still be found."""
        if _SYSTEM_FOLDER.match(path) and ".." not in path:
            return self.pseudonyms.keep(path)
        if file_name(path) != path:
            self.has_dropped_library_path = True
        return self.library_name(path)

    def _marker_name(self, name: str) -> str:
        """Firefox chooses it. The name of a page's mark is in the payload."""
        if QUALIFIED_NAME.fullmatch(name) or public().has_numbered_word(name):
            return name
        if numbered := _NUMBERED_MARKER.fullmatch(name):
            prefix, rest = numbered.groups()
            full_name = ThreadFilter(()).full_name(rest)  # the kernel may have cut a thread's
            is_listed = public().has_numbered_word(full_name) and prefix.startswith("tid")
            return prefix + (rest if is_listed else self.untrusted(rest))
        return self.untrusted(name, "marker")

    def wait_cause(self, kind: WaitKind, name: str) -> str:
        """What a thread waited for. Its kind says which part of the name may be private."""
        if kind == WaitKind.BRIEF:
            return BRIEF_WAIT
        if kind == WaitKind.JOIN:
            return "thread " + self.thread(name.removeprefix("thread "))
        if kind == WaitKind.FILE_LOCK:
            return "lock " + self.untrusted(name.removeprefix("lock "))
        if kind == WaitKind.FILE:
            return self.untrusted(name)
        return ", ".join(map(self._descriptor, name.split(", ")))  # a poll has several

    def _descriptor(self, text: str) -> str:
        if _KERNEL_OBJECT.fullmatch(text):
            return text
        if text.startswith("pipe:"):
            return "pipe:" + self.untrusted(text.removeprefix("pipe:"))
        return self.untrusted(text)
