"""Class lists, and the `.data` and YAML files that hold them or point to them."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, Literal
from unicodedata import normalize

from yolocli.core.errors import Location, StrPath, YoloError, some, suggestion
from yolocli.storage.archives import may_reach
from yolocli.storage.files import read_start
from yolocli.storage.text_files import MAX_TEXT_BYTES, locate_listed, read_lines

MAX_CLASSES = 100_000
MAX_YAML_DEPTH = 100

_DATA_LINE = re.compile(rb"(?im)^(?:\xef\xbb\xbf)?[ \t]*(?:classes|train|valid|names)[ \t]*=")
_YAML_LINE = re.compile(rb"(?im)^(?:\xef\xbb\xbf)?(?:names|nc)[ \t]*:\s")


def tidy_name(name: str) -> str:
    """Spell a class name in one way: with single spaces, and with accents composed (NFC)."""
    return normalize("NFC", " ".join(name.split()))


def description_kind(path: StrPath) -> Literal["data", "yaml"] | None:
    """Tell a `.data` file and a dataset's YAML by their content, since editors add suffixes."""
    start = b""
    with suppress(OSError):
        start = read_start(path, 2**14) if os.path.isfile(path) else b""
    suffix = Path(path).suffix.lower()
    if suffix in (".yaml", ".yml") or _YAML_LINE.search(start):
        return "yaml"
    if _DATA_LINE.search(start) or (suffix == ".data" and (b"=" in start or not start)):
        return "data"
    return None


def read_yaml_file(path: Path) -> dict[str, Any]:
    """Return a YAML file's settings. Every value stays text: "no" and "010" are class names."""
    import yaml

    data = path.read_bytes() if read_lines(path) else b""
    try:
        _check_expansion(yaml.parse(data, yaml.CBaseLoader), path)
        content = yaml.load(data, yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line if error.problem_mark else 0
        line = b"".join(data.splitlines()[number : number + 1]).decode(errors="replace")
        problem = f"not valid YAML: {error.problem}, in {line[:60]!r}."
        raise YoloError(problem, Location(path, number + 1)) from None
    except yaml.YAMLError as error:
        raise YoloError(f"not valid YAML: {' '.join(str(error).split())[:200]}", path) from None
    return content if isinstance(content, dict) else {}


def _check_expansion(events: Iterable[Any], path: Path) -> None:
    """Aliases of aliases can make a few lines stand for gigabytes."""
    import yaml

    size, sizes, begun = 0, dict[str, int](), list[tuple[str, int]]()
    for event in events:
        if isinstance(event, yaml.AliasEvent):
            size += sizes.get(str(event.anchor), 0)
        elif isinstance(event, yaml.NodeEvent):
            begun.append((str(event.anchor), size))
            size += 1 + len(getattr(event, "value", ""))
        if isinstance(event, yaml.ScalarEvent | yaml.CollectionEndEvent):
            anchor, start = begun.pop()
            sizes[anchor] = size - start
        if size > MAX_TEXT_BYTES:
            problem = f"with its aliases, it is over the limit of {MAX_TEXT_BYTES:,} characters."
            raise YoloError(problem, path)
        if len(begun) > MAX_YAML_DEPTH:
            raise YoloError(f"it is over the limit of {MAX_YAML_DEPTH} levels of nesting.", path)


def check_class_count(count: int, where: StrPath) -> None:
    if count > MAX_CLASSES:
        raise YoloError(f"{count:,} classes are over the limit of {MAX_CLASSES:,}.", where)


def yaml_names(settings: dict[str, Any], path: Path) -> tuple[str, ...]:
    """Return the class names among a YAML file's settings, or none if it has none."""
    value: Any = next((value for key, value in settings.items() if key.lower() == "names"), [])
    if isinstance(value, dict) and all(key.isdecimal() and len(key) < 7 for key in value):
        numbered = {int(key): name for key, name in value.items()}
        value = [numbered.get(n, str(n)) for n in range(max(numbered, default=-1) + 1)]
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise YoloError("names must be a list of class names, or a map from numbers to them.", path)
    check_class_count(len(value), path)
    return tuple(" ".join(name.split()) or str(index) for index, name in enumerate(value))


def read_data_file(path: Path) -> dict[str, str]:
    """Return a `.data` file's settings. As in Darknet, the first of a repeated key wins."""
    settings: dict[str, str] = {}
    for _, line in read_lines(path):
        key, equals, value = line.partition("=")
        if equals and not line.startswith(("#", ";")):
            settings.setdefault(key.strip().lower(), value.split(" #")[0].strip())
    return settings


def locate_from_data_file(entry: str, data_file: Path) -> Path | None:
    """Find a path from a `.data` file or a list, which was written for some working directory.

    Places near the file come before ours, where another project may use the same names.
    """
    home, parts = data_file.parent, Path(entry.replace("\\", "/")).parts
    tails = [os.path.join("", *parts[start:]) for start in range(1, len(parts))]
    candidates = chain(
        locate_listed(entry, [home, os.path.normpath(home / os.pardir)]),
        (path for tail in tails for path in locate_listed(tail, [home])),
        locate_listed(entry, [""]),
    )
    return next((Path(path) for path in candidates if may_reach(data_file, path)), None)


def read_names(path: Path, count: int | None = None) -> tuple[str, ...]:
    """Read a class list of any kind. If `count` is given, it must have that many names."""
    if description_kind(path) == "data":
        path = names_file(path)
    is_yaml = description_kind(path) == "yaml"
    lines = yaml_names(read_yaml_file(path), path) if is_yaml else _listed_names(path)
    if count is None or len(lines) == count:
        # Darknet counts a blank line as a class, so closing it up would renumber the rest.
        return tuple(line or str(index) for index, line in enumerate(lines))
    names = tuple(filter(None, lines))
    if len(names) != count:
        raise YoloError(
            f"found {len(names)} names, but the model has {count} classes.\n"
            "Give the model's own class list, one name a line, with --names.",
            path,
        )
    return names


def _listed_names(path: Path) -> Sequence[str]:
    """Read one name from each line. Blank lines stay, except at the end."""
    lines = read_lines(path)
    for where, line in lines:
        if any("\udc80" <= character <= "\udcff" for character in line):
            raise YoloError("the name is not UTF-8. Save the file as UTF-8 text.", where)
    names = [line for _, line in lines]
    if kind := _structured("\n".join(names).strip()):
        raise YoloError(f"this is {kind}, not a class list with one name a line.", path)
    if names[:1] == ["__ignore__"]:  # LabelMe's examples begin with these, which are no classes.
        names = [name for name in names[1:] if name != "_background_"]
    if path.name.lower() == "labelmap.txt" or "# label:color_rgb:parts:actions" in names[:1]:
        # CVAT's labelmap has name:colour:parts:actions, and puts a background of its own first.
        names = [name.rsplit(":", 3)[0] for name in names if not name.startswith("#")]
        names = names[1:] if names[:1] == ["background"] else names
    if "----" in names:  # Darkflow's end mark.
        del names[names.index("----") :]
    while names and not names[-1]:
        names.pop()
    check_class_count(len(names), path)
    return names


def _structured(text: str) -> str | None:
    """Name the kind of a file whose lines would make nonsense as class names."""
    if re.match(r"item\s*\{", text):
        return "a TensorFlow label map"
    if re.match(r"(?i)<\?xml|<annotations?[\s>]", text):
        return "XML"
    with suppress(ValueError, RecursionError):
        if text.startswith(("{", "[")) and json.loads(text):
            return "JSON"
    return None


def names_file(data_file: Path) -> Path:
    settings = read_data_file(data_file)
    entry = settings.get("names") or settings.get("labels")  # A classifier's may have only that.
    if not entry:
        raise YoloError("there is no 'names = FILE' line.", data_file)
    path = locate_from_data_file(entry, data_file)
    if path is None:
        raise YoloError(f"it gives names = {entry}, but there is no such file.", data_file)
    return path


# Classes by name or number: one, a list, or a string with commas between them.
type Classes = str | int | Iterable[str | int]


def class_entries(classes: Classes | None) -> list[str | int]:
    if isinstance(classes, str):
        return list(classes.split(","))
    if isinstance(classes, Iterable):
        return list(classes)
    return [] if classes is None else [classes]


def find_classes(entries: Classes, names: Sequence[str], owner: str) -> list[int]:
    """Return the classes given by name or number. A name wins, and its letter case may differ."""
    found, tidy = [], list(map(tidy_name, names))
    for entry in class_entries(entries):
        text = tidy_name(str(entry))
        matches = []
        if isinstance(entry, str):
            matches = [i for i, name in enumerate(tidy) if name == text] or [
                i for i, name in enumerate(tidy) if name.casefold() == text.casefold()
            ]
        if not matches and text.isdecimal() and len(text) < 10 and int(text) < len(names):
            matches = [int(text)]
        if not matches:
            listed = f" It has: {some(names, 20)}"
            raise YoloError(
                f"{owner} has no class {text!r}.{suggestion(text, list(names)) or listed}"
            )
        found += matches
    return found
