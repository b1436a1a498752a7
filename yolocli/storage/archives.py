"""A zip as a temporary folder."""

import os
import stat
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

from yolocli.core.errors import StrPath, YoloError
from yolocli.core.scratch import hide
from yolocli.storage.files import read_start, reporting

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

MAX_BYTES = 200 * 2**30
MAX_FILES = 2_000_000
# Photographs hardly shrink, and labels by up to 30 times.
_MAX_RATIO, _ALWAYS_ALLOWED = 100, 2**28
_PREFIX = "yolocli-zip-"


def is_zip(path: StrPath) -> bool:
    with reporting(path):
        named = os.fspath(path).lower().endswith(".zip")
        return os.path.isfile(path) and (named or read_start(path, 4) == b"PK\3\4")


def may_reach(file: Path, path: str) -> bool:
    """Tell whether a file may name this path. One that came in a zip names only others there."""
    home = next((each for each in file.parents if each.parent.name.startswith(_PREFIX)), None)
    return home is None or Path(os.path.abspath(path)).is_relative_to(home)


class Unpacked:
    """The content of a zip, in a `folder` of its name that lasts as long as this object."""

    def __init__(self, path: StrPath) -> None:
        import shutil
        import tempfile
        import weakref
        import zipfile

        with reporting("a temporary folder"):
            home = tempfile.mkdtemp(prefix=_PREFIX)
        weakref.finalize(self, shutil.rmtree, home, ignore_errors=True)
        hide(os.path.join(home, ""))
        self.folder = Path(home, Path(path).name)
        with reporting(path):
            try:
                with zipfile.ZipFile(path) as archive:
                    _unpack(archive, self.folder, path)
            except YoloError, OSError:
                raise
            except Exception as error:  # Each decompressor has its own.
                raise YoloError(f"the zip cannot be unpacked: {error}.", path) from None


def _unpack(archive: ZipFile, folder: Path, path: StrPath) -> None:
    """No entry can yield more than the size that it declares, so the sizes are checked first."""
    import shutil

    entries = [each for each in archive.infolist() if not each.filename.endswith(("/", "\\"))]
    total = sum(each.file_size for each in entries)
    limit = min(max(_MAX_RATIO * os.path.getsize(path), _ALWAYS_ALLOWED), MAX_BYTES)
    if total > limit:
        raise YoloError(f"it would unpack to {total:,} bytes, over the limit of {limit:,}.", path)
    if len(entries) > MAX_FILES:
        raise YoloError(f"it has {len(entries):,} files, over the limit of {MAX_FILES:,}.", path)
    if total > shutil.disk_usage(folder.parent).free:
        problem = f"its {total:,} bytes do not fit in {folder.parent.parent}."
        raise YoloError(f"{problem} Set TMPDIR to a folder with more room.", path)
    targets = [folder.joinpath(*_parts(each, path)) for each in entries]
    folder.mkdir()
    for entry, target in zip(entries, targets, strict=True):
        if target.exists():
            raise YoloError(f"it holds {entry.filename} twice.", path)
        target.parent.mkdir(parents=True, exist_ok=True)
        with archive.open(entry) as packed, target.open("xb") as file:
            shutil.copyfileobj(packed, file)


def _parts(entry: ZipInfo, path: StrPath) -> tuple[str, ...]:
    name = entry.filename
    if not entry.flag_bits & 0x800:  # macOS and Linux write UTF-8 without saying so.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    inside = PureWindowsPath(name)
    if inside.anchor or os.pardir in inside.parts or (os.name == "nt" and ":" in name):
        raise YoloError(f"its entry {name} leads outside it.", path)
    if stat.S_ISLNK(entry.external_attr >> 16):
        raise YoloError(f"its entry {name} is a link. Zip the files themselves.", path)
    if entry.flag_bits & 1:
        raise YoloError("it needs a password. Unpack it first.", path)
    return inside.parts
