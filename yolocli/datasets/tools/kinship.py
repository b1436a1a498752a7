"""Which images of a dataset are copies of one picture, or neighbouring frames of one video."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import batched, chain, pairwise
from typing import Literal, NamedTuple

import numpy as np

from yolocli.core.boxes import Array, iou
from yolocli.core.cores import usable_cores
from yolocli.core.errors import YoloError
from yolocli.core.grouping import Groups
from yolocli.core.observer import counted_through
from yolocli.core.parallel import ordered_map
from yolocli.datasets.dataset import LabeledImage
from yolocli.datasets.paths import UPLOADED, is_split_folder, natural_order
from yolocli.datasets.tools.leaks import group_copies
from yolocli.media.sketches import SIDE, Sketches, sketch

# The same bytes; the same picture; one frame and the next.
type Relation = Literal["identical", "alike", "frames"]
COPIES: tuple[Relation, ...] = ("identical", "alike")

_NEIGHBOURLY = 0.4  # Of unrelated photographs, one pair in a thousand is more alike.
_AT_A_TIME = 8  # Handing a thread one small image costs a tenth of decoding it.
_SMALL = 0.1  # Of the image's side. A sketch hardly shows such an object.
_MOST_SMALL = 500
_MOST_ALTERED = 10
_ROBOFLOW = re.compile(r"\.rf\.\w+$")


class Link(NamedTuple):
    first: int
    second: int
    relation: Relation
    likeness: float = 1


@dataclass(frozen=True)
class Kinship:
    images: Sequence[LabeledImage]
    links: list[Link]  # Between places in `images`.
    unreadable: list[YoloError]

    def groups(self, *relations: Relation) -> Groups:
        """Join the images that are linked in these ways, or if none is given, in any way."""
        wanted = (link for link in self.links if not relations or link.relation in relations)
        return Groups(len(self.images), (link[:2] for link in wanted))


def identical(images: Sequence[LabeledImage]) -> Kinship:
    """Link only the files that have the same bytes, which needs no decoding."""
    pairs = (pair for group in group_copies(images) for pair in pairwise(group))
    return Kinship(images, [Link(*pair, "identical") for pair in pairs], [])


def find_kinship(images: Sequence[LabeledImage]) -> Kinship:
    """Decode every image, and link the copies and the frames."""
    kin, pixels = identical(images), np.zeros((len(images), SIDE, SIDE), np.uint8)

    def look(numbers: Sequence[int]) -> list[YoloError | None]:
        outcomes: list[YoloError | None] = []
        for number in numbers:
            try:
                if path := images[number].path:
                    pixels[number] = sketch(path)
                outcomes.append(None)
            except YoloError as error:
                outcomes.append(error)
        return outcomes

    shares = batched(range(len(images)), _AT_A_TIME, strict=False)
    with closing(ordered_map(look, shares, usable_cores())) as done:
        kin.unreadable.extend(filter(None, counted_through(chain.from_iterable(done), len(images))))
    sketches, same = Sketches(pixels), kin.groups()
    kin.links.extend(
        Link(first, second, "alike")
        for first, second, mirrored in sketches.copies()
        if same.of(first) != same.of(second)
        and not _other_objects(images[first], images[second], mirrored)
    )
    for sequence in _sequences(images):
        kin.links.extend(_frames(np.array(sequence), sketches))
    return kin


def for_splitting(images: Sequence[LabeledImage]) -> Kinship:
    """Also link the copies that Roboflow has turned or cropped, which only their names show.

    Different pictures can have such names in common, which does no harm to a split.
    """
    kin, namesakes = find_kinship(images), defaultdict(list)
    for number, image in enumerate(images):
        if _ROBOFLOW.search(image.name):
            namesakes[_original(image)].append(number)
    few = (group for group in namesakes.values() if len(group) <= _MOST_ALTERED)
    kin.links.extend(Link(*pair, "alike") for group in few for pair in pairwise(group))
    return kin


def folder_of(image: LabeledImage) -> str:
    """Return an image's folder in its dataset, whichever split's folder that is in."""
    return "/".join(part for part in image.name.split("/")[:-1] if not is_split_folder(part))


def _original(image: LabeledImage) -> str:
    """Return an image's stem without what Roboflow or Label Studio has added to it."""
    return UPLOADED.sub("", _ROBOFLOW.sub("", image.name.rpartition("/")[2]))


def _other_objects(first: LabeledImage, second: LabeledImage, mirrored: bool) -> bool:
    """Tell whether two views of one scene, such as a sky or a circuit board, differ in their small
    objects, which only the labels show.
    """
    sides = []
    for image in first, second:
        if not image.extent or not 0 < len(image.labels) <= _MOST_SMALL:
            return False
        sides.append(xyxy := image.boxes.xyxy / (image.extent * 2))
        if (xyxy[:, 2:] - xyxy[:, :2]).min(axis=1).max() > _SMALL:
            return False
    if mirrored:
        sides[1][:, [0, 2]] = 1 - sides[1][:, [2, 0]]
    same_class = first.boxes.class_id[:, None] == second.boxes.class_id
    overlaps = (iou(sides[0], sides[1]) > 0.1) & same_class
    return bool(max(overlaps.any(axis=0).mean(), overlaps.any(axis=1).mean()) < 0.5)


def _sequences(images: Sequence[LabeledImage]) -> Iterator[list[int]]:
    """Yield the images whose names differ only in their numbers, in order."""
    stems, alike = list(map(_original, images)), defaultdict(list)
    for number, image in enumerate(images):
        alike[folder_of(image), re.sub("[0-9]+", "0", stems[number])].append(number)
    for members in alike.values():
        if len(members) > 2:
            yield sorted(members, key=lambda number: natural_order(stems[number]))


def _frames(sequence: Array, sketches: Sketches) -> Iterator[Link]:
    """Link each image with the next, in stretches of three or more that resemble each other."""
    near = sketches.likeness(sequence[:-1], sequence[1:])
    half = max(len(sequence) // 2, 2)
    far = np.median(sketches.likeness(sequence[:-half], sequence[half:]))
    # Separate photographs before one backdrop are alike too, but no more so for being neighbours.
    if far > 0.25 and 1 - np.median(near) > 0.7 * (1 - far):
        return
    close = np.pad(near > _NEIGHBOURLY, 1)
    for at in np.flatnonzero(close[1:-1] & (close[:-2] | close[2:])).tolist():
        yield Link(int(sequence[at]), int(sequence[at + 1]), "frames", float(near[at]))
