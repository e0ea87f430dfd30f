"""Read a YAML file or a JDL as text."""

import stat
from pathlib import Path

from .values import SettingsError

#: In bytes.
LARGEST_FILE = 2**20


def read_text(path: Path) -> str:
    """Return the text of a file, without its byte-order mark.

    :raises OSError: if the file cannot be read, which may be temporary
    :raises SettingsError: if it is not a regular file, is too large, or is not UTF-8
    """
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # A pipe or a device may never end.
        raise SettingsError(f"{path}: is not a regular file")
    if status.st_size > LARGEST_FILE:
        raise SettingsError(f"{path}: is larger than 1 MiB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SettingsError(f"{path}:{line}: not UTF-8; save it as UTF-8") from None
