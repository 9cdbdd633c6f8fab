"""Finding the file behind a mapping, with a library that gcc built."""

import os

from profctl.sampler.unwind.binaries import Binaries
from profctl.system.procfs import Mapping
from support.sampling import plugin


def test_only_the_mapped_file_is_opened(tmp_path):
    library = plugin("first_work", 200)
    (tmp_path / "link").symlink_to(library)
    os.mkfifo(tmp_path / "fifo")

    def find(path, inode):
        return Binaries().find(0, Mapping(0, 0x1000, 0, 0, inode, bytes(path)))

    assert find(library, library.stat().st_ino).elf.build_id
    assert find(library, library.stat().st_ino + 1) is None
    assert find(tmp_path / "link", library.stat().st_ino) is None
    assert find(tmp_path / "fifo", (tmp_path / "fifo").stat().st_ino) is None
