"""What the names of folders and files say about a dataset."""

import os
import re
from functools import lru_cache
from itertools import takewhile

from yolocli.sources import IMAGE_SUFFIXES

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

Place = tuple[str, ...]


def is_role(folder: str) -> bool:
    """Tell whether a folder is named for the kind of file it holds, like `images` or `labels`."""
    return _ROLE.fullmatch(folder) is not None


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
    return whole, tuple(part for part in whole if not is_role(part))


def shared_depth(places: set[Place]) -> int:
    """Count the leading folders that all these places have in common."""
    levels = zip(*places, strict=False)
    return sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, levels))


def safe_parts(text: str) -> Place:
    """Cut a path from a user's file into parts that cannot lead out of a folder."""
    pieces = text.replace("\\", "/").replace("\0", "").split("/")
    return tuple(piece for piece in pieces if piece.strip(". ") and not piece.endswith(":"))


def image_stem(name: str) -> str:
    """Strip an image's suffix, and no other: stems can hold dots."""
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def label_stem(name: str) -> str:
    """Return `a` for `a.txt`, and also for `a.jpg.txt`."""
    return image_stem(name.rpartition(".")[0])


def counterparts(folder: str) -> list[str]:
    """List the folders that mirror `folder` under another role: `labels/train` for `images/train`.

    A folder with no role in the last parts of its path has only its neighbour `images`.
    """
    head, tail = os.path.abspath(folder), list[str]()
    for _ in range(4):
        head, name = os.path.split(head)
        if is_role(name):
            others = [other for other in _subfolders(head) if is_role(other) and other != name]
            found = [os.path.join(head, other, *tail) for other in others]
            break
        tail.insert(0, name)
    else:
        parent = os.path.dirname(os.path.abspath(folder))
        found = [os.path.join(parent, name) for name in _subfolders(parent) if holds_images(name)]
    return [like(path, folder) for path in found if os.path.isdir(path)]


def like(path: str, example: str) -> str:
    """Spell `path` relative or absolute, as the user spelled `example`."""
    return os.path.abspath(path) if os.path.isabs(example) else os.path.relpath(path)


def _subfolders(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
