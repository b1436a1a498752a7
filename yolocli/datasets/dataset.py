"""The one form that every label format is read into and written from.

Labels are plain tuples, so that converting them needs no numpy. `LabeledImage.boxes` gives arrays.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from yolocli.core.errors import counted
from yolocli.datasets.findings import Finding
from yolocli.datasets.source import DatasetSource
from yolocli.storage.names import tidy_name
from yolocli.storage.sources import IMAGE_SUFFIXES

if TYPE_CHECKING:
    from yolocli.core.boxes import Boxes


class Label(NamedTuple):
    """A box whose edges lie on a line from 0 to the image's width or height.

    It is a named tuple, so `_replace` makes a changed copy. Its first fields are `class_id`, `x1`,
    `y1`, `x2`, `y2`, `score`, `difficult` and `crowd`.
    """

    class_id: int
    x1: float
    y1: float
    x2: float
    y2: float
    score: float | None = None
    difficult: bool = False
    crowd: bool = False
    truncated: bool = False
    occluded: bool = False
    pose: str = ""
    area: float | None = None  # COCO's, which is that of the mask.
    line: int = 0  # In the label file, where that has lines.

    def moved(self, x1: float, y1: float, x2: float, y2: float) -> Label:
        return label_of((self[0], x1, y1, x2, y2, *self[5:]))


# Makes a Label from a tuple of all its fields, at a third of the cost of calling the class.
label_of: Callable[[tuple[object, ...]], Label] = partial(tuple.__new__, Label)


@dataclass(slots=True)
class LabeledImage:
    """One image of a dataset, and its labels.

    `name` is its subfolders and stem, and `labels` is a list of `Label`. `path` is its file and
    `size` its `(width, height)`, or None if the image was not found. Darknet labels with no image
    stay fractions, not pixels, and `fractional` is then true.
    """

    name: str = ""  # Unique in its dataset: subfolders and stem, joined by "/".
    labels: list[Label] = field(default_factory=list)
    size: tuple[int, int] | None = None  # Width and height, upright.
    fractional: bool = False  # The labels are fractions of the size, which is then not known.
    path: str | None = None  # The image file, if it was found.
    source: str | None = None  # The label file, if there is one.
    file_name: str = ""  # What the labels call the image.
    splits: tuple[str, ...] = ()
    coco_id: int | str | None = None  # Its id, if its label file holds many images.

    def __repr__(self) -> str:
        return f"<LabeledImage {self.name}: {counted(len(self.labels), 'box')}>"

    def __reduce__(self) -> tuple[Callable[..., LabeledImage], tuple[object, ...]]:
        # Helper processes send thousands of these, and the default way is several times slower.
        name, labels, *rest = _all_fields(self)
        return _rebuilt, (name, list(map(tuple, labels)), *rest)

    @property
    def suffix(self) -> str:
        """The image's suffix, or the likeliest one."""
        suffix = "." + (self.path or self.file_name).rpartition(".")[2]
        return suffix if suffix.lower() in IMAGE_SUFFIXES else ".jpg"

    @property
    def extent(self) -> tuple[int, int] | None:
        """The whole image in the labels' units."""
        return (1, 1) if self.fractional else self.size

    @property
    def where(self) -> str:
        """The file to name in a message."""
        if self.coco_id is not None:
            return f"{self.source} ({self.file_name})"
        return self.source or self.path or self.name

    @property
    def boxes(self) -> Boxes:
        """The labels as arrays. One with no score gets 1."""
        import numpy as np

        from yolocli.core.boxes import Boxes

        rows = np.array([label[:5] for label in self.labels], np.float64).reshape(-1, 5)
        scores = [1.0 if label.score is None else label.score for label in self.labels]
        return Boxes(rows[:, 1:], rows[:, 0].astype(np.intp), np.array(scores))


_all_fields = attrgetter(*(each.name for each in fields(LabeledImage)))


def _rebuilt(name: str, labels: list[tuple[object, ...]], *rest: Any) -> LabeledImage:
    return LabeledImage(name, list(map(label_of, labels)), *rest)


class ClassNumbers(dict[str, int]):
    """Numbers class names in the order that a reader meets them, however they are spelled."""

    def __missing__(self, name: str) -> int:
        return self.setdefault(tidy_name(name), len(self))


@dataclass(frozen=True)
class AsRead:
    """What a dataset was like when `read_dataset` handed it to the user."""

    directory: str  # The working directory, from which its relative paths start.
    images: list[LabeledImage]
    told: frozenset[Finding]  # The findings that the user has been warned of.
    # Scoring needs the labels as they were written. The key is an image's name and its clipped
    # labels, so an entry no longer applies once the user has edited those.
    unclipped: dict[tuple[object, ...], list[Label]]


@dataclass(slots=True)
class Dataset:
    """Labelled images, and the names of their classes.

    `format` is the label format that was read, `names` lists the classes, and `images` has a
    `LabeledImage` for each image.
    """

    format: str
    names: list[str]
    images: list[LabeledImage]
    findings: list[Finding] = field(default_factory=list)
    # The files that were read besides the label files, such as lists of classes and images.
    inputs: list[str] = field(default_factory=list)
    coco_ids: dict[str, int | str] = field(default_factory=dict)  # By class name.
    source: DatasetSource = field(default_factory=lambda: DatasetSource(""))
    measured: bool = False  # The sizes have been taken from the images.
    as_read: AsRead | None = None  # Set once the user holds it, and may edit it.
    unpacked: tuple[object, ...] = ()  # These keep the temporary copies of zips on the disk.

    def __repr__(self) -> str:
        counts = len(self.images), sum(self.box_counts()), len(self.names)
        listed = ", ".join(map(counted, counts, ("image", "box", "class"), strict=True))
        return f"<Dataset in {self.format}: {listed}>"

    @property
    def splits(self) -> dict[str, list[LabeledImage]]:
        """Each split's images. An image can be in none, or in several."""
        splits: dict[str, list[LabeledImage]] = {}
        for image in self.images:
            for split in image.splits:
                splits.setdefault(split, []).append(image)
        return dict(sorted(splits.items()))

    @property
    def files(self) -> list[str]:
        """Every file that belongs to the dataset."""
        own = (path for image in self.images for path in (image.path, image.source) if path)
        return [*self.inputs, *dict.fromkeys(own)]

    @property
    def told(self) -> frozenset[Finding]:
        return self.as_read.told if self.as_read else frozenset()

    def box_counts(self) -> list[int]:
        counts = Counter(label.class_id for image in self.images for label in image.labels)
        return [counts[class_id] for class_id in range(len(self.names))]


def renumber(images: list[LabeledImage], new_ids: Sequence[int | None]) -> None:
    """Give each class its new number. The boxes of a class that gets None are dropped."""
    if list(new_ids) == list(range(len(new_ids))):
        return
    for image in images:
        image.labels = [
            label_of((class_id, *label[1:]))
            for label in image.labels
            if (class_id := new_ids[label[0]]) is not None
        ]
