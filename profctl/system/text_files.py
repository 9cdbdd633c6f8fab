"""Text files as people really save them."""

from pathlib import Path
from typing import Any

from profctl.errors import BadInput


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 with its mark as Windows writes it, with any line ending."""
    import webencodings

    try:
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", "strict")
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.", "Check the file.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}: line {line} is not UTF-8.", "Save it as UTF-8.") from error
    if "\0" in text:
        raise BadInput(f"{path} is not UTF-8 text.", "Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        fix = 'Correct that line. Text needs quotes, as in interval = "1ms".'
        if any(quote in text for quote in "“”‘’"):
            fix = "Replace the curly quotes with straight ones."
        elif "\xa0" in text:
            fix = "Replace the no-break spaces with plain ones."
        raise BadInput(f"{path} is not valid TOML: {error}.", fix) from error
