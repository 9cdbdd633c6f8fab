"""C++ and Rust symbols as their authors wrote them."""

import re
from contextlib import suppress

try:
    from pycxxfilt import demangle as _llvm_demangle
except ImportError:  # it has no wheel for this machine
    _llvm_demangle = None  # type: ignore[assignment]

AVAILABLE = _llvm_demangle is not None
_LONGEST = 8192  # LLVM's demangler recurses, and a name is another program's data

# Rust's older scheme is a C++ name that ends in a hash, with its punctuation spelled out.
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_RUST_ESCAPE = re.compile(r"(?:(?<=::)_|^_)?\$(\w{1,2}|u[0-9a-f]{2,5})\$")
_RUST_PUNCTUATION = {"SP": "@", "BP": "*", "RF": "&", "C": ","}
_RUST_PUNCTUATION |= {"LT": "<", "GT": ">", "LP": "(", "RP": ")"}
_LINKER_SUFFIX = re.compile(r"(\.llvm\.\w+|\.__uniq\.\d+|\$[0-9a-f]{32}|@@?[A-Z][\w.]*)+$")
_STUB_SUFFIX = re.compile(r"[@$]plt(got)?$")


def demangle(symbol: str) -> str:
    """The readable form of `symbol`, or `symbol` if it has none."""
    if stub := _STUB_SUFFIX.search(symbol, max(0, len(symbol) - 8)):
        return f"{demangle(symbol[: stub.start()])}@plt"
    is_microsofts = symbol.startswith("?")  # there, @ is part of the grammar
    may_have_suffix = not is_microsofts and ("." in symbol or "$" in symbol or "@" in symbol)
    name = _LINKER_SUFFIX.sub("", symbol[:_LONGEST]) if may_have_suffix else symbol
    if AVAILABLE and name.startswith(("_Z", "__Z", "_R", "?")) and len(name) < _LONGEST:
        with suppress(ValueError):
            name = _llvm_demangle(name) or name
    if _RUST_HASH.search(name):
        return _RUST_ESCAPE.sub(_unescape, _RUST_HASH.sub("", name)).replace("..", "::")
    return name.removeprefix("non-virtual thunk to ")  # as the viewer does


def _unescape(match: re.Match[str]) -> str:
    """Such as "$LT$", or "$u7b$" for a code point. Encoding it rules out a surrogate."""
    code = match[1]
    with suppress(ValueError):
        return _RUST_PUNCTUATION.get(code) or chr(int(code[1:], 16)).encode().decode()
    return match[0]
