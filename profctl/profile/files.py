"""Reading and writing profile files."""

import gzip
from pathlib import Path
from typing import Any

import msgspec

from profctl.errors import BadInput
from profctl.host.files import atomic_write
from profctl.profile.document import Profile, Thread
from profctl.remarks import Remarks

_Fields = dict[str, msgspec.Raw]


class DamagedProfile(BadInput):
    """The file is not a whole raw Gecko profile."""


def load(path: Path, remarks: Remarks) -> Profile:
    """The profile in `path`, plain or gzipped whatever its name."""
    data = path.read_bytes()
    try:
        return _process(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)
    except (msgspec.DecodeError, KeyError) as error:
        raise DamagedProfile(f"{path} is not a whole profile.", "Record it again.") from error


def _process(data: bytes | msgspec.Raw) -> Profile:
    fields = msgspec.json.decode(data, type=_Fields)
    return Profile(
        meta=msgspec.json.decode(fields.pop("meta")),
        libs=msgspec.json.decode(fields.pop("libs")),
        threads=[Thread(t) for t in msgspec.json.decode(fields.pop("threads"), type=list[_Fields])],
        processes=[
            _process(child)
            for child in msgspec.json.decode(fields.pop("processes", b"[]"), type=list[msgspec.Raw])
        ],
        other=fields,
    )


def save(profile: Profile, path: Path, force: bool = False) -> None:
    """Write `profile` with mode 0600, gzipped if the name ends in .gz."""
    data = msgspec.json.encode(_plain(profile))
    with atomic_write(path, force) as file:
        file.write(gzip.compress(data, 1) if path.suffix == ".gz" else data)


def _plain(profile: Profile) -> dict[str, Any]:
    return {
        "meta": profile.meta,
        "libs": profile.libs,
        **profile.other,
        "threads": [thread.fields for thread in profile.threads],
        "processes": [_plain(child) for child in profile.processes],
    }
