from pathlib import Path

import pytest

from profctl.errors import ProfctlError
from profctl.recording.backends.signal.safety import download_folder


@pytest.mark.parametrize(
    ("user_dirs", "folder"),
    [
        ("", "/h/Downloads"),
        ('XDG_DOWNLOAD_DIR="$HOME/Téléchargements"\n', "/h/Téléchargements"),
        ('XDG_DOWNLOAD_DIR="$HOME/"\r\n', "/h"),
        (' XDG_DOWNLOAD_DIR = "/data/a \\"b\\""', '/data/a "b"'),
        ('XDG_DOWNLOAD_DIR="/first"\nXDG_DOWNLOAD_DIR="/last"', "/last"),
        ('#XDG_DOWNLOAD_DIR="/no"\nXDG_DOWNLOAD_DIR="relative"', "/h/Downloads"),
    ],
)
def test_user_dirs_is_read_as_firefox_reads_it(user_dirs, folder):
    assert download_folder({"HOME": "/h"}, user_dirs, "153.0") == Path(folder)


@pytest.mark.parametrize(
    ("environment", "version", "fix"),
    [
        ({"HOME": "/h"}, "128.13.0", "xdg-user-dirs-update"),
        ({"HOME": "/h", "MOZ_UPLOAD_DIR": "/u"}, "128.13.0", "xdg-user-dirs-update"),
        ({}, "157.0", "HOME set"),
    ],
)
def test_a_dump_that_would_be_lost_is_refused(environment, version, fix):
    with pytest.raises(ProfctlError, match=fix):
        download_folder(environment, "", version)
