"""Stand-ins for private text. Each is a running number, so nothing can be worked out from it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

_URL = re.compile(r"([a-z][a-z0-9+.-]{0,20}):(//)?(.*)", re.DOTALL)
_AUTHORITY = re.compile(r"(?:[^/?#]*@)?(\[[^]/]*\]|[^/?#:^ ]*)(:\d{1,5}\b)?(.*)", re.DOTALL)
_WEB = ("http", "https", "ws", "wss", "ftp")
_OTHER_SCHEMES = {"file", "data", "blob", "about", "javascript", "jar", "view-source"}
_OTHER_SCHEMES |= {"chrome", "resource", "moz-src", "moz-icon", "moz-page-thumb", "page-icon"}
_FILE_ENDING = re.compile(
    r"\.(m?js|css|html|json|wasm|png|jpe?g|gif|svg|webp|woff2?|sqlite(-wal)?)$"
)
_HOST_IN_TEXT = re.compile(r"\b(?:https?|wss?|ftp)(?:://|\+\+\+)(?:[^\s/@]{0,200}@)?([\w.-]+)")
_USER_IN_TEXT = re.compile(r"[/\\](?:home|Users)[/\\]+([^/\\\s\"':;,)]+)")
_WEB_URL = re.compile(r"\b(?:https?|wss?|ftp)://\S*")  # whose "/home/" is no user's
_IP_ADDRESS = re.compile(r"[\d.]+|\[.*")
_PSEUDONYM_HOST = re.compile(r"(sub\d+\.)*site\d+\.invalid")


class Pseudonyms:
    """Equal texts get equal pseudonyms and others do not, so all sums stay as they were."""

    def __init__(self, kept_hosts: Iterable[str]) -> None:
        self.kept_hosts = tuple(kept_hosts)  # hosts, each with those below it
        self.numbers: dict[str, dict[str, int]] = defaultdict(dict)
        # What the check looks for.
        self.hosts, self.users, self.extensions = set[str](), set[str](), set[str]()
        self.kept_texts = set[str]()  # texts that stay although people may have chosen them

    def of(self, kind: str, text: str) -> str:
        """Such as "function3"."""
        known = self.numbers[kind]
        if text not in known:
            known[text] = len(known) + 1
            self.note_private_names(text)
        return f"{kind}{known[text]}"

    def note_private_names(self, text: str) -> None:
        """Remember the users and hosts in it, for the check."""
        if "/" in text or "\\" in text or "+" in text or "%" in text:
            plain = unquote(text)
            self.users.update(_USER_IN_TEXT.findall(_WEB_URL.sub("", plain)))
            for host in _HOST_IN_TEXT.findall(plain):
                self._note_host(host)

    def _note_host(self, host: str) -> None:
        host = host.lower().strip(".")
        if host and not self.is_kept(host) and not _PSEUDONYM_HOST.fullmatch(host):
            self.hosts.add(host)

    def keep(self, text: str) -> str:
        """Leave it as it is, and have the check look at it closely."""
        self.kept_texts.add(text)
        return text

    def is_kept(self, host: str) -> bool:
        return any(f".{host.lower()}".endswith(f".{each}") for each in self.kept_hosts)

    def is_kept_url(self, text: str) -> bool:
        if not self.kept_hosts or not (url := _URL.fullmatch(text.removeprefix("blob:"))):
            return False
        scheme, _, rest = url.groups()
        host, _, _ = _authority(rest)
        return scheme in _WEB and self.is_kept(host)

    def host(self, host: str) -> str:
        """A subdomain stays below its site."""
        if self.is_kept(host):
            return self.keep(host)
        self._note_host(host)
        labels = [host] if _IP_ADDRESS.fullmatch(host) else host.lower().split(".")[-10:]
        subdomains = [self.of("sub", ".".join(labels[start:])) for start in range(len(labels) - 2)]
        return ".".join([*subdomains, self.of("site", ".".join(labels[-2:])), "invalid"])

    def extension(self, text: str) -> str:
        """Its id, or the UUID in its URLs."""
        if not re.fullmatch(r"(extension\d+)?", text):
            self.extensions.add(text)
        return self.of("extension", text)

    def path(self, text: str) -> str:
        """A wait for a device is not a wait for the disk, so it keeps that folder."""
        folder = next((each for each in ("/dev/", "/proc/") if text.startswith(each)), "/")
        return folder + self._file_name(text)

    def _file_name(self, text: str) -> str:
        ending = _FILE_ENDING.search(text.partition("?")[0][-12:])
        return self.of("path", text) + (ending[0] if ending else "")

    def url(self, text: str) -> str | None:
        """None if it has no scheme that is known."""
        if not (url := _URL.fullmatch(text)):
            return None
        scheme, slashes, rest = url[1], url[2] or "", url[3]
        if scheme in _OTHER_SCHEMES:
            root = "/" if scheme == "file" else ""
            return f"{scheme}:{slashes}{root}{self._file_name(text)}"
        if scheme not in (*_WEB, "moz-extension") or not slashes:
            return None
        host, port, rest = _authority(rest)
        if scheme in _WEB and self.is_kept(host):
            path, *query = re.split(r"[?#;]", rest, maxsplit=1)
            hidden = f"?{self.of('text', rest)}" if query else ""
            return self.keep(f"{scheme}://{host}{port}{path}") + hidden
        name = self.host(host) if scheme in _WEB else self.extension(host)
        is_bare = rest in ("", "/") and not port
        return f"{scheme}://{name}{rest if is_bare else '/' + self._file_name(text)}"


def _authority(text: str) -> tuple[str, str, str]:
    """Host, port and the rest, of a URL without its scheme."""
    found = _AUTHORITY.fullmatch(text)
    assert found
    return found[1], found[2] or "", found[3]
