"""What the names of folders and files say about a dataset."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import takewhile
from unicodedata import normalize

from yolocli.storage.sources import CACHE_FOLDERS, IMAGE_SUFFIXES

_IMAGES = r"(jpe?g|png)?[_ -]?(images?|imgs?|pictures|photos)"
_LABELS = (
    r"((yolo|voc|darknet|xml|txt)[_ -]?)?(labels?|annotations?|anns?|annots?|annos?|xmls?|txts?)"
    r"([_ -]?(xml|txt|yolo|voc))?"
)
_ROLE = re.compile(f"{_IMAGES}|{_LABELS}|obj", re.IGNORECASE)
_SPLIT = re.compile(
    r"(?<![a-z])(trainval|train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)(?![a-z])", re.IGNORECASE
)
_CANONICAL = {"training": "train", "val": "valid", "validation": "valid", "testing": "test"}

# Folders of copies and results that tools keep inside a dataset: DarkMark's resized images,
# Ultralytics' runs, and Synology's thumbnails.
_SIDE_FOLDER = re.compile(
    rf"(^|[/\\])({'|'.join(CACHE_FOLDERS)}|predict\d*"
    r"|runs[/\\](detect|segment|pose|obb|track\d*|train|val|test|\w+[/\\]exp\d*))([/\\]|$)"
)

# Label Studio puts eight digits before the name of an upload. A date is no such prefix.
UPLOADED = re.compile(r"^(?!(19|20)\d\d[01]\d[0-3]\d)[0-9a-f]{8}-")

Place = tuple[str, ...]


def is_role(folder: str) -> bool:
    """Tell whether a folder is named for the kind of file it holds, like `images` or `labels`."""
    return _ROLE.fullmatch(folder) is not None


def is_side_folder(path: str) -> bool:
    """Tell whether a path leads through a folder that holds a tool's own files, and no data."""
    return _SIDE_FOLDER.search(path) is not None


def holds_images(folder: str) -> bool:
    return re.fullmatch(_IMAGES, folder, re.IGNORECASE) is not None


def split_word(name: str) -> str | None:
    """Return the word in a file or folder name that names a split, such as `val` in `val2017`."""
    match = _SPLIT.search(name)
    return match[1].lower() if match else None


def is_split_folder(name: str) -> bool:
    """Tell whether a name is only that of a split, like `val2017` or CVAT's `obj_train_data`."""
    bare = name.lower().removeprefix("obj_").removesuffix("_data").rstrip("0123456789")
    return split_word(bare) == bare


def canonical_split(name: str) -> str:
    """Return train, valid, test or trainval for any of their spellings, or else the name."""
    word = split_word(name) or name.lower()
    return _CANONICAL.get(word, word)


def parts(folder: str) -> Place:
    return _parts(os.getcwd(), folder)[0]


def place(folder: str) -> Place:
    """Return a folder's path without its roles, which is the same for images and their labels."""
    return _parts(os.getcwd(), folder)[1]


@lru_cache(maxsize=4096)
def _parts(working_directory: str, folder: str) -> tuple[Place, Place]:
    whole = tuple(
        filter(None, os.path.normpath(os.path.join(working_directory, folder)).split(os.sep))
    )
    return whole, without_roles(whole)


def without_roles(folders: Iterable[str]) -> Place:
    """Drop folders such as `images`, and shorten those such as `train_images`."""
    return tuple(filter(None, map(_without_role, folders)))


@lru_cache(maxsize=4096)
def _without_role(folder: str) -> str:
    rest = _SPLIT.sub("", folder, count=1).strip("_- ")
    return ("" if rest == folder else split_word(folder) or folder) if is_role(rest) else folder


def fold(names: Place) -> Place:
    """Make names equal that differ in letter case, or as macOS and others spell an accent."""
    return tuple(map(fold_name, names))


def fold_name(name: str) -> str:
    return name.lower() if name.isascii() else normalize("NFC", name).casefold()


def natural_order(name: str) -> tuple[str, str]:
    """Put 2 before 10, and class2 before class10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), name


def other_split(first: Place, second: Place) -> bool:
    """Tell whether two places lie in the folders of different splits."""
    kinds = [
        next(
            (canonical_split(part) for part in reversed(place[-2:]) if is_split_folder(part)), None
        )
        for place in (first, second)
    ]
    return all(kinds) and kinds[0] != kinds[1]


def shared_depth(places: set[Place]) -> int:
    """Count the leading folders that all these places have in common."""
    levels = zip(*places, strict=False)
    return sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, levels))


def safe_parts(text: str, keep_backslashes: bool = False) -> Place:
    """Cut a path from a user's file into parts that cannot lead out of a folder."""
    pieces = (text if keep_backslashes else text.replace("\\", "/")).replace("\0", "").split("/")
    return tuple(piece for piece in pieces if piece.strip(". ") and not piece.endswith(":"))


def image_stem(name: str) -> str:
    """Strip an image's suffix, and no other: stems can hold dots."""
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def label_stem(name: str) -> str:
    """Return `a` for `a.txt`, and also for `a.jpg.txt`."""
    return image_stem(name.rpartition(".")[0])


def counterparts(folders: Iterable[str]) -> Iterator[str]:
    """Yield the folders that mirror these under another role: `labels/train` for `images/train`.

    A folder with no role in the last parts of its path has only its neighbour `images`.
    """
    roles_in = cache(lambda parent: list(filter(is_role, _subfolders(parent))))
    for folder in folders:
        head, tail = os.path.abspath(folder), list[str]()
        for _ in range(4):
            head, name = os.path.split(head)
            if is_role(name):
                found = [
                    os.path.join(head, other, *tail) for other in roles_in(head) if other != name
                ]
                break
            tail.insert(0, name)
        else:
            parent = os.path.dirname(os.path.abspath(folder))
            found = [os.path.join(parent, name) for name in roles_in(parent) if holds_images(name)]
        yield from (like(path, folder) for path in found if os.path.isdir(path))


def like(path: str, example: str) -> str:
    """Spell `path` relative or absolute, as the user spelled `example`."""
    with suppress(ValueError):  # Windows has no relative path to another drive.
        if not os.path.isabs(example):
            return os.path.relpath(path)
    return os.path.abspath(path)


def _subfolders(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def without_trainval(names: list[str]) -> list[str]:
    """Leave out trainval where its two halves are there."""
    both = {"train", "valid"} <= set(map(canonical_split, names))
    return [name for name in names if not (both and canonical_split(name) == "trainval")]
