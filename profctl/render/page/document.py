"""One HTML file from a template, its styles and scripts, and the data that they show.

The page shows other programs' text, so that text travels only as JSON, and the page's content
security policy allows just its own styles and scripts, by their hashes, and no network.
"""

import json
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template

from profctl.text import printable

LONGEST_TEXT = 200


def document(title: str, body: str, assets: Sequence[str], data: object) -> bytes:
    """`body` and `assets` name files in assets/. The scripts run in order, and can read `DATA`."""
    styles = "\n".join(_read(name) for name in ("base.css", *assets) if name.endswith(".css"))
    scripts = "\n".join(_read(name) for name in ("base.js", *assets) if name.endswith(".js"))
    policy = (
        f"default-src 'none'; style-src {_hash(styles)}; script-src {_hash(scripts)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    parts = {"title": escape(shown(title)), "body": _read(body), "data": encode(data)}
    template = Template(_read("document.html"))
    return template.substitute(parts, policy=policy, styles=styles, scripts=scripts).encode()


def encode(data: object) -> str:
    """JSON in ASCII, which cannot end the element that holds it."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")


def shown(text: str, longest: int = LONGEST_TEXT) -> str:
    """A profile's text, of bounded length. It loses the middle: the end of a name tells most."""
    if len(text := printable(text)) <= longest:
        return text
    return f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def _read(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
