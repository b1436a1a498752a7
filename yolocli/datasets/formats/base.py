"""What a label format is made of, and the pieces that its module can build on."""

import os
from collections.abc import Callable, Iterable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Never

from yolocli.core.errors import YoloError
from yolocli.core.forks import spread
from yolocli.datasets import paths
from yolocli.datasets.dataset import ClassNumbers, LabeledImage
from yolocli.datasets.findings import Finding
from yolocli.datasets.formats.folder import FileWriter, FolderWriter, Render
from yolocli.storage.files import read_start

_SAMPLES = 8

type Feature = Literal["sizes", "fractions", "score", "difficult", "crowd", "pose", "splits"]


@dataclass(frozen=True)
class LabelFiles:
    """The label files of a dataset, and what else is known that helps to read them."""

    paths: list[str]
    names: Sequence[str]  # The class list, which may be empty.
    score_column: str | None = None
    keypoints: bool = False
    ids: dict[str, int | str] = field(default_factory=dict)  # A reader adds each class's own id.


class Batch(NamedTuple):
    """The labels of some files."""

    images: list[LabeledImage]
    classes: list[str] | None  # By the numbers in the labels, or None if the files hold numbers.
    findings: list[Finding]


def _unsupported(*_: object) -> Never:
    raise YoloError("this label format cannot be used in this way.")


@dataclass(frozen=True)
class LabelFormat:
    render: Render = _unsupported  # Returns the text of one image's file.
    read: Callable[[LabelFiles], list[Batch]] = _unsupported
    write: Callable[[FolderWriter], None] = _unsupported  # Lays out a folder, as its tools expect.
    recognises: Callable[[str, str], bool] = _unsupported  # From a file's path and its start.
    # Picks the labels among a folder's files, given the images' stems. It is optional.
    select: Callable[[list[str], set[str]], list[str]] | None = None
    class_list: str = ""  # The file in which its labelling tool looks for the classes.
    protocol: str = "voc"  # How its labels are scored by default.
    holds: Set[Feature] = frozenset()
    drops_background: bool = False  # It has no way to list an image with no boxes.
    fractional: bool = False  # Its coordinates are fractions of the image, and not pixels.
    render_exactly: Render | None = None  # The same as `render`, with fractions of a pixel.
    writer: FileWriter = _unsupported  # For a format with many images in a file.


def start_of(path: str, size: int = 2**16) -> str:
    """Return a file's first characters, for telling its kind. Reading it properly comes later."""
    with suppress(OSError):
        if os.path.isfile(path):
            return read_start(path, size).decode("ascii", "ignore").replace("\0", "")
    return ""


def select_by_sample(
    files: list[str],
    image_stems: set[str],
    recognises: Callable[[str, str], bool],
    surely: bool = False,
) -> list[str]:
    """Return a folder's labels, if a few of its files are such, or it `surely` holds some.

    Any file that has an image's name then counts, so that its faults are reported.
    """
    sample = files[:: len(files) // _SAMPLES + 1]
    if not surely and not any(recognises(path, start_of(path)) for path in sample):
        return []
    return [
        path
        for path in files
        if paths.label_stem(path.rpartition(os.sep)[2]).casefold() in image_stems
        or not image_stems
        or not (start := start_of(path)).strip()
        or recognises(path, start)
    ]


def each_file[T](
    read: Callable[[str], T], files: Iterable[str], findings: list[Finding]
) -> dict[str, T]:
    """Read every file, so that all the faults are found and not only the first."""
    results = {}
    for file in files:
        try:
            results[file] = read(file)
        except YoloError as error:
            findings.append(Finding.of("invalid", error))
    return results


def read_in_shares(
    read: Callable[[str, ClassNumbers, list[Finding]], LabeledImage], files: Sequence[str]
) -> list[Batch]:
    """Read files that each hold one image and name their classes, on all the cores."""

    def read_share(share: Sequence[str]) -> Batch:
        classes, findings = ClassNumbers(), list[Finding]()
        found = each_file(lambda file: read(file, classes, findings), share, findings)
        images = [found.get(file) or LabeledImage(source=file) for file in share]
        return Batch(images, list(classes), findings)

    return spread(read_share, files)
