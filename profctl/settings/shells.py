"""Sets a variable in each shell, with the value as text whatever it holds."""

import re
import shlex
from collections.abc import Callable

from profctl.errors import BadInput


def _posix(name: str, value: str) -> str:
    return f"export {name}={shlex.quote(value)}"


def _fish(name: str, value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    return f"set -gx {name} '{escaped}';"


def _powershell(name: str, value: str) -> str:
    escaped = re.sub("['‘’‚‛]", r"\g<0>\g<0>", value)  # curly quotes end a string too
    return f"$env:{name} = '{escaped}'"


def _dotenv(name: str, value: str) -> str:
    if re.fullmatch(r"[\w.,:*+/-]*", value):
        return f"{name}={value}"
    # Readers agree on single quotes, but not on how to escape anything inside them.
    if re.search(r"['\\]|\$\{", value):
        raise BadInput(
            f"A dotenv file cannot hold {name}={value} safely.",
            "Leave out the quote, backslash or ${, or choose a shell.",
        )
    return f"{name}='{value}'"


SHELLS: dict[str, Callable[[str, str], str]] = {
    "bash": _posix,
    "zsh": _posix,
    "fish": _fish,
    "powershell": _powershell,
    "dotenv": _dotenv,
}
