"""What a JS function's name and origin tell about it.

Its origin is "URL:line:column". Once a source map has named it, that is the place in its source.
"""

import re
from collections.abc import Collection, Iterable

from profctl.profile.function_names import script_of
from profctl.profile.stacks import Function

TOP_LEVEL = "(top level)"
ANONYMOUS = "(anonymous)"

_POSITION = re.compile(r":(\d{1,9}):(\d{1,9})$")
_PACKAGE = re.compile(r".*\bnode_modules/((?:@[^/]+/)?[^/.][^/]*)/")
_PREBUNDLED = re.compile(r"\bnode_modules/\.vite/deps/([^/?]+)\.js")  # by Vite's dev server
_FIREFOX_SCRIPTS = ("self-hosted", "chrome://", "resource://", "moz-src://")
_WASM = re.compile(r"> WebAssembly\.\w+:\d+$|\.wasm(?:\?[^:]*)?:\d+$")
_LONGEST_WRITTEN_LINE = 200  # nobody starts a function further right
# Firefox names an inner function after those around it, as in "YA/<" or "t.exports".
_SHORT_NAME = re.compile(r"(?:^|[/.])[\w$]{0,3}(?:$|[/.<])")


def position_of(function: Function) -> tuple[int, int] | None:
    """The line and column where it starts."""
    found = _POSITION.search(function.origin)
    return (int(found[1]), int(found[2])) if found and int(found[1]) else None


def nameless(origin: str, script_starts: Collection[str] = ()) -> Function:
    """Firefox names neither a script's top level nor an anonymous function that is in no other.

    Only the top level starts where its script does. That is the start of a file, or for a script
    inside a page, one of the origins in `script_starts`.
    """
    function = Function(TOP_LEVEL, "js", origin)
    if position_of(function) in (None, (1, 0), (1, 1)) or origin in script_starts:
        return function
    return function._replace(name=ANONYMOUS)


def is_wasm(function: Function) -> bool:
    if function.kind != "js":
        return False
    return function.name.startswith("wasm-function[") or bool(_WASM.search(function.origin))


def is_page_script(function: Function) -> bool:
    """Neither a built-in function nor one of Firefox's own scripts."""
    return function.kind == "js" and not function.origin.startswith(_FIREFOX_SCRIPTS)


def package_of(function: Function) -> str | None:
    """The npm package that its source is in."""
    found = _PREBUNDLED.search(function.origin) or _PACKAGE.match(function.origin)
    return found[1] if found and function.kind == "js" else None


def minified(functions: Iterable[Function]) -> set[Function]:
    """Those whose names a minifier chose, and no source map has replaced.

    Such a name may mean another function in the next build. Give all of a profile's functions:
    a short name counts only if its script has lines that no person would write.
    """
    placed = [(each, position_of(each)) for each in functions if is_page_script(each)]
    scripts = {script_of(f.origin) for f, at in placed if at and at[1] > _LONGEST_WRITTEN_LINE}
    return {
        function
        for function, _ in placed
        if script_of(function.origin) in scripts and _SHORT_NAME.search(function.name)
    }
