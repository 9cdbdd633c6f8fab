"""Finds the data that ships with profctl. Tab completion uses it, so it imports little."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PACKAGE = os.path.dirname(os.path.abspath(__file__))
_CHECKOUT = os.path.dirname(_PACKAGE)
_INSTALLED = os.path.join(_PACKAGE, "data")


def data_path(*parts: str) -> str:
    """A file under `features/` or `completions/`, in a wheel or in a checkout."""
    return os.path.join(_INSTALLED if os.path.isdir(_INSTALLED) else _CHECKOUT, *parts)


def feature_data(name: str) -> "dict[str, Any]":
    """The contents of `features/<name>.toml`."""
    import tomllib

    with open(data_path("features", f"{name}.toml"), "rb") as file:
        return tomllib.load(file)
