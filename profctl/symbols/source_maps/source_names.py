"""A function's name, read from its source at the place that a map leads to.

A map has names only for identifiers that the minifier kept in some form. One that inlines a
function drops its name, and an arrow function never had one. The source still says what people call
it. Maps lead to `function`, to the name, or to the parameters, as the bundler likes.
"""

import re

from profctl.profile.scripts import ANONYMOUS

_NAME = r"#?(?:[^\W\d]|\$)[\w$]*"
_DECLARED_AFTER = re.compile(rf"(?:export\s+|default\s+|async\s+)*function\b[\s*]*({_NAME})")
_DECLARED_AROUND = re.compile(rf"\bfunction[\s*]+({_NAME})?\s*$")
_METHOD = re.compile(rf"(?:(?:static|async|get|set|public|private|protected)\s+|\*\s*)*({_NAME})")
_PARAMETERS = re.compile(r"\s*(?:<.*>)?\(")
_GIVEN_AFTER = re.compile(
    rf"({_NAME})\s*(?:=(?![=>])\s*\{{?|:)\s*(?:\(|async\b|function\b|{_NAME}\s*=>)"
)
_KEYWORDS = ("function", "async")
# What may stand between an "=" or a "(" and the place that the map leads to.
_OPENING = r"\s*(?:async\s*)?(?:function[\s*]*)?\(?\s*$"
# Also through a plain call, as in `const save = useCallback(() => {`, and past a type.
_ASSIGNED = re.compile(
    rf"({_NAME})(?:\s*:[^=(){{}},]+)?\s*=\s*\{{?\s*(?:(?:React\.)?{_NAME}\()?{_OPENING}"
)
_PROPERTY = re.compile(rf"(?:^|[{{,])\s*[\"']?({_NAME})[\"']?\s*:{_OPENING}")
_ARGUMENT = re.compile(rf"(?!(?:function|async)\b)\b({_NAME})\((?:[^()]*,)?{_OPENING}")


def name_at(before: str, after: str, scope: str | None) -> str:
    """`before` and `after` are a line, cut where the function starts.

    `scope` is what the bundle's own structure suggests. Only that knows a method's class.
    """
    if declared := _DECLARED_AFTER.match(after):
        return declared[1]
    word = _METHOD.match(after)
    if around := _DECLARED_AROUND.search(before):
        if around[1] or word:
            return around[1] or (word[1] if word else ANONYMOUS)
    elif word and word[1] not in _KEYWORDS and _PARAMETERS.match(after, word.end()):
        is_qualified = scope and (scope.endswith(f".{word[1]}") or word[1] == "constructor")
        return from_scope(scope) if is_qualified else word[1]
    if given := _ASSIGNED.search(before) or _PROPERTY.search(before) or _GIVEN_AFTER.match(after):
        return given[1]
    if callee := _ARGUMENT.search(before):
        return f"{callee[1]} callback"
    return ANONYMOUS


def from_scope(scope: str | None) -> str:
    """All that is known if the map lacks the source. `symbolic` writes such as "<object>.save"."""
    if not scope or scope.startswith("<"):
        name = (scope or "").rpartition(".")[2].strip('"')
        return name if re.fullmatch(_NAME, name) else ANONYMOUS
    return scope
