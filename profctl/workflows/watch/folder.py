"""The folder that holds the captures, and its limit."""

from pathlib import Path

from profctl.errors import BadInput
from profctl.settings.units import format_bytes
from profctl.system.files import check_output, make_output_folder


class CaptureFolder:
    """No capture is ever deleted, so watching ends when the next one may not fit."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self._path, self._max_bytes = path, max_bytes
        self._largest_capture = 0
        if path.exists() and not path.is_dir():
            raise BadInput(f"{path} is not a folder.", "Give the name of a folder.")
        if self._used_bytes() >= max_bytes:
            cause = f"{path} already holds {format_bytes(self._used_bytes())}."
            raise BadInput(cause, "Choose another folder, or a larger --max-size.")

    def _used_bytes(self) -> int:
        return sum(each.lstat().st_size for each in self._path.glob("*.json.gz"))

    def make(self) -> None:
        make_output_folder(self._path, mode=0o700)
        check_output(self._path / "capture", force=True)

    def fits_another(self, newest: Path) -> bool:
        """One as large as the largest so far."""
        self._largest_capture = max(self._largest_capture, newest.stat().st_size)
        return self._used_bytes() + self._largest_capture <= self._max_bytes
