"""Keeping a dataset's descriptions in step with new lists of its splits."""

import os
from pathlib import Path

from yolocli.core.errors import warn
from yolocli.datasets.staging import MARKER, marked, marker_of
from yolocli.storage.files import reporting
from yolocli.storage.names import locate_from_data_file, read_data_file
from yolocli.storage.writer import Claim


def point_data_files_at(claim: Claim, lists: dict[str, Path]) -> None:
    """Make the obj.data or data.yaml that `convert` wrote name these lists beside it.

    Anybody else's `.data` file is an input, so it only gets a warning that says what to change.
    """
    folder = claim.path
    written = marked(folder) or []
    for file in sorted(folder.glob("*.data")):
        settings = read_data_file(file)
        # The new line keeps the old one's folder, which is where Darknet will look.
        home = os.path.dirname(settings.get("train", ""))
        changes = {
            key: os.path.join(home, path.name)
            for key, path in lists.items()
            if key != "test" and not _names(settings.get(key, ""), file, path)
        }
        if changes and file.name in written:
            claim.write(file, _rewritten(file, changes, " ="))
        elif changes and "train" in settings:
            lines = " and ".join(f"'{key} = {entry}'" for key, entry in changes.items())
            warn(f"to use the new split, it needs {lines}.", file)
    if "data.yaml" in written:
        entries = {"val" if key == "valid" else key: path.name for key, path in lists.items()}
        claim.write(folder / "data.yaml", _rewritten(folder / "data.yaml", entries, ":"))
    # A later `convert --force` must not leave these beside its own lists.
    if written and (added := {path.name for path in lists.values()} - {*written}):
        claim.write(folder / MARKER, marker_of([*written, *sorted(added)]))


def _names(entry: str, data_file: Path, path: Path) -> bool:
    entry = entry.replace("\\", "/")
    found = locate_from_data_file(os.path.dirname(entry) or ".", data_file) if entry else None
    # The list itself may not be there yet.
    return bool(found and found.samefile(path.parent) and os.path.basename(entry) == path.name)


def _rewritten(file: Path, changes: dict[str, str], sign: str) -> bytes:
    with reporting(file):
        lines = file.read_bytes().splitlines()
    for key, entry in changes.items():
        new = os.fsencode(f"{key}{sign} {entry}")
        keys = [line.partition(sign.strip().encode())[0].strip() for line in lines]
        if key.encode() in keys:
            lines[keys.index(key.encode())] = new
        else:
            lines.append(new)
    return b"".join(line + b"\n" for line in lines)
