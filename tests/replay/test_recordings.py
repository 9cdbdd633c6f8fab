"""What is checked in is small, and says nothing of the machine that it was made on."""

import gzip
import re
import zlib

import pytest

from support import recordings
from support.scenarios import SCENARIOS

TESTS = recordings.FOLDER.parent
FOLDERS = [*recordings.FOLDER.iterdir(), *(TESTS / "stored").iterdir()]
# Where checkouts, tools and homes lie. `scripts/record` has all of those in /srv.
PLACES = rb"home|root|Users|opt|tmp|var/cache|var/lib|run/user|mnt|media|work\w*|build\w*"
FOREIGN_PATH = re.compile(rb"(?:file://|(?<![\w./:~}+-]))(/(?:%b)/[\w./-]+)" % PLACES)


def contents(path):
    data = path.read_bytes()
    if path.suffix == ".gz":
        return gzip.decompress(data)
    if not path.name.startswith("spool-"):
        return data
    blocks = []
    for start in re.finditer(rb"\x78[\x01\x5e\x9c\xda]", data):
        try:
            blocks.append(zlib.decompressobj().decompress(data[start.start() :]))
        except zlib.error:  # those two bytes were not the start of a block
            continue
    text = b"\n".join(blocks)
    assert b"stackwalk" in text, f"{path} is no longer made of zlib blocks"
    # A string's length is the byte before it, which for a long one can be a letter.
    return re.sub(rb"\xd9.", b" ", text, flags=re.DOTALL)


def foreign_paths(text):
    return set(FOREIGN_PATH.findall(text))


def test_the_search_finds_a_path_wherever_it_stands():
    text = b'"/home/ann/a" \xb2/opt/b/c file:///tmp/d/e "/srv/tmp/f" https://example.test/home/g'
    assert foreign_paths(text) == {b"/home/ann/a", b"/opt/b/c", b"/tmp/d/e"}


@pytest.mark.parametrize("folder", sorted(FOLDERS), ids=lambda folder: folder.name)
def test_no_path_or_name_of_the_machine(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    for path in files:
        text = contents(path)
        assert foreign_paths(text) == set(), path
        assert b'"CPUName"' not in text, path
    assert 0 < sum(path.stat().st_size for path in files) < 500_000


def test_the_script_can_record_each_anew():
    assert recordings.names() == sorted(name for name in SCENARIOS if SCENARIOS[name].checked_in)
