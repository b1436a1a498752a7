"""The files that describe a dataset: class lists, image lists, `.data` files and `data.yaml`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from yolocli.data import paths
from yolocli.data.dataset import MAX_CLASSES, LabeledImage
from yolocli.errors import Location, YoloError
from yolocli.files import reporting
from yolocli.names import locate_from_data_file, read_data_file, read_names
from yolocli.text_files import numbered_lines, open_text, read_lines


@dataclass
class Description:
    file: str
    names: tuple[str, ...] = ()
    names_file: str = ""
    splits: dict[str, list[str]] = field(default_factory=dict)  # Folders and lists of images.
    keypoints: bool = False
    missing: list[str] = field(default_factory=list)  # What it names that is not there.


def read_description(file: str) -> Description:
    return _from_data(Path(file)) if file.lower().endswith(".data") else _from_yaml(Path(file))


def read_class_list(file: str) -> tuple[str, ...]:
    if file.lower().endswith((".yaml", ".yml")):
        return read_description(file).names
    names = read_names(Path(file))
    if os.path.basename(file).lower() == "labelmap.txt":
        # CVAT writes name:colour:parts:actions, and puts a background of its own first.
        names = tuple(name.rsplit(":", 3)[0] for name in names if not name.startswith("#"))
        return names[1:] if names[:1] == ("background",) else names
    return names[: names.index("----")] if "----" in names else names  # Darkflow's end mark.


def read_image_list(file: str, limit: int | None = None) -> list[tuple[Location, str]]:
    with reporting(file), open_text(file) as stream:
        lines = islice(numbered_lines(stream, file), limit)
        return [
            (where, line.strip('"')) for where, line in lines if line and not line.startswith("#")
        ]


def image_list(images: Iterable[LabeledImage]) -> bytes:
    return b"".join(os.fsencode(os.path.abspath(str(image.path))) + b"\n" for image in images)


def listed_folders(file: str) -> list[str]:
    """Return the folders of a list's images, wherever the list was written or has moved to."""
    entries = (entry.replace("\\", "/") for _, entry in read_image_list(file))
    written = dict.fromkeys(os.path.dirname(entry) or "." for entry in entries)
    found = (locate_from_data_file(folder, Path(file)) for folder in written)
    return [paths.like(str(folder), file) for folder in found if folder]


def _from_data(file: Path) -> Description:
    settings, found = read_data_file(file), Description(str(file))
    for key in ("names", *filter(paths.is_split_folder, settings)):
        if entry := settings.get(key):
            path = locate_from_data_file(entry, file)
            if path is None or not path.is_file():
                found.missing.append(f"{key} = {entry}")
            elif key == "names":
                found.names_file, found.names = str(path), read_class_list(str(path))
            elif [str(path)] not in found.splits.values():  # Yolo_mark gives one list twice.
                found.splits[key] = [str(path)]
    return found


def _from_yaml(file: Path) -> Description:
    import yaml

    try:
        # Every value stays text: "no" and "010" are class names, not False and 8.
        content = yaml.load(file.read_bytes() if read_lines(file) else "", yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise YoloError(f"not valid YAML: {' '.join(str(error).split())[:200]}", file) from None
    found = Description(str(file))
    if not isinstance(content, dict) or content.keys().isdisjoint(("names", "nc")):
        return found
    if "names" in content:
        found.names_file, found.names = str(file), _yaml_names(content["names"], file)
    found.keypoints = "kpt_shape" in content
    for key in ("train", "val", "valid", "test"):
        value = content.get(key) or []
        for entry in value if isinstance(value, list) else [value]:
            if not isinstance(entry, str) or entry in ("null", "~"):
                continue
            # Roboflow's ../train/images means train/images.
            inside = file.parent.joinpath(*paths.safe_parts(entry))
            full = os.path.join(str(content.get("path", "")), entry)
            path = inside if inside.exists() else locate_from_data_file(full, file)
            if path is None:
                found.missing.append(f"{key}: {entry}")
            elif not any(str(path) in others for others in found.splits.values()):
                found.splits.setdefault(key, []).append(str(path))
    return found


def _yaml_names(value: Any, file: Path) -> tuple[str, ...]:
    if isinstance(value, dict) and all(key.isdecimal() and len(key) < 7 for key in value):
        numbered = {int(key): name for key, name in value.items()}
        value = [numbered.get(n, str(n)) for n in range(max(numbered, default=-1) + 1)]
    if (
        not isinstance(value, list)
        or len(value) > MAX_CLASSES
        or not all(isinstance(name, str) for name in value)
    ):
        raise YoloError("names must be a list of class names, or a map from numbers to them.", file)
    return tuple(" ".join(name.split()) or str(index) for index, name in enumerate(value))
