"""`profctl __complete SHELL BEFORE AFTER [WORD]`, which the scripts in completions/ call.

BEFORE and AFTER are the line on each side of the cursor, and WORD is what bash will replace.
The answer's first line is "files", "words", or "list" (no space follows, so that a comma can).
Each further line is a completion, with a tab and a description if it has one.
"""

from profctl.cli.tab import line, live
from profctl.resources import data_path

_LISTS = ("threads", "features", "file:thread")
_Section = dict[str, tuple[str, str]]


def _section(rows: list[str], name: str) -> _Section:
    """Each word's kind and description, from one section of completions/words.tsv."""
    prefix = f"{name}\t"
    found = (row.split("\t") for row in rows if row.startswith(prefix))
    return {word: (kind, description) for _, word, kind, description in found}


def answer(arguments: list[str]) -> str:
    shell, before, after, bash_word = (*arguments, "", "", "", "")[:4]
    escape = "`" if shell == "powershell" else "\\"
    (*earlier, current), quote = line.split(before, escape)
    with open(data_path("completions", "words.tsv"), encoding="utf-8") as file:
        rows = file.read().splitlines()
    kind, given, section = _context(rows, earlier[1:])
    head = ""
    if current.startswith("--") and "=" in current and section:
        head = current[: current.index("=") + 1]
        kind = section.get(head[:-1], ("", ""))[0]
    elif current.startswith("-") and section:
        kind = "flags"
    if kind == "file":
        return "files\n"
    if kind in _LISTS:
        head = current[: max(current.rfind(",") + 1, len(head))]
    if kind == "features" and current[len(head) :].startswith(("+", "-")):
        head = current[: len(head) + 1]
    if kind in ("flags", "command"):
        choices = {
            word: description
            for word, (_, description) in section.items()
            if word and word.startswith("-") == (kind == "flags")
        }
    else:
        choices = _values(rows, kind, [*given, *line.split(after, escape)[0]])
    typed, listed = current[len(head) :].lower(), head.replace("=", ",").lower().split(",")
    matches = {
        word: description
        for word, description in sorted(choices.items())
        if word.lower().startswith(typed) and word.lower() not in listed and word.isprintable()
    }
    if shell == "bash":
        kept = len(current) - len(line.split(quote + bash_word)[0][-1])
        lines = [line.quoted_for_bash((head + word)[kept:], quote) for word in matches]
    else:
        head = "" if shell == "zsh" else head  # its script sets that part aside
        lines = [f"{head}{word}\t{_plain(text)}".rstrip("\t") for word, text in matches.items()]
    return "\n".join(["list" if kind in _LISTS else "words", *lines, ""])


def _plain(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _context(rows: list[str], typed: list[str]) -> tuple[str, list[str], _Section]:
    """What kind of word comes next, the arguments so far, and the flags that may come instead."""
    path, given, pending = "profctl", [], ""
    section = _section(rows, path)
    for last, word in zip(["", *typed], typed, strict=False):
        kind = section.get(word, ("", ""))[0]
        if pending:
            pending = pending if last == "--between" else ""  # it takes two
        elif word == "--":
            return "file", [], {}
        elif kind == "command":
            path = f"{path} {word}"
            section = _section(rows, path)
        elif word.startswith("-"):
            pending = kind
        else:
            given.append(word)
    if pending:
        return pending, given, {}
    argument = section.get("", ("", ""))[0]
    if argument == "pid" and any(map(str.isdigit, given)):
        argument = ""  # a command takes only one
    return argument, given, section


def _values(rows: list[str], kind: str, arguments: list[str]) -> dict[str, str]:
    pids = [word for word in arguments if word.isdigit()]
    if kind.startswith("file:"):
        from profctl.cli.tab import from_file

        found = from_file.names(arguments, kind.removeprefix("file:"))
        return found or (_values(rows, "threads", []) if kind in _LISTS else {})
    if "|" in kind:
        return dict.fromkeys(kind.split("|"), "")
    if kind == "pid":
        return live.firefoxes()
    known = {word: description for word, (_, description) in _section(rows, kind).items()}
    if kind == "preset":
        return known | dict.fromkeys(live.own_presets(), "your own")
    if kind != "threads":
        return known
    firefoxes = live.firefoxes()
    names = live.thread_names(pids or list(firefoxes), list(known))
    if pids and firefoxes.keys().isdisjoint(pids):
        return dict.fromkeys(names, "")
    # The kernel does not call it GeckoMain; and without a PID, any known thread may be meant.
    return dict.fromkeys([*names, "GeckoMain", *(() if pids else known)], "")
