"""The problems that reading a dataset does not already find."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from yolocli.data.dataset import Dataset, LabeledImage
from yolocli.data.findings import Finding
from yolocli.files import digest

_SAME_BOX = 0.95  # IoU.
_TINY = 2 / 416  # Of the image's side.


def check_boxes(image: LabeledImage) -> Iterator[Finding]:
    from yolocli import boxes as geometry

    if len(image.labels) > 1:
        boxes = image.boxes
        boxes.score[:] = range(0, -len(boxes), -1)  # The first of two stays, and this numbers them.
        kept = set(geometry.suppress(boxes, _SAME_BOX).score.tolist())
        yield from (
            Finding("duplicate", image.where, label.line)
            for n, label in enumerate(image.labels)
            if -n not in kept
        )
    if image.extent:
        width, height = (side * _TINY for side in image.extent)
        for label in image.labels:
            if label.x2 - label.x1 < width or label.y2 - label.y1 < height:
                yield Finding("tiny", image.where, label.line)


def check_splits(dataset: Dataset) -> Iterator[Finding]:
    """Find images in two splits, whether listed twice or copied."""
    if len(dataset.splits) < 2:
        return
    for first, *copies in group_copies(dataset.images):
        splits = sorted({split for image in (first, *copies) for split in image.splits})
        if len(splits) > 1:
            also = "".join(f"; the same as {image.path}" for image in copies[:2])
            yield Finding("leak", first.path or first.where, 0, " and ".join(splits) + also)


def group_copies(images: list[LabeledImage]) -> list[list[LabeledImage]]:
    """Group the images whose files have the same bytes."""
    sizes = {}
    for image in images:
        with suppress(OSError):
            sizes[image.name] = os.path.getsize(image.path or "")
    counts = Counter(sizes.values())
    groups = defaultdict(list)
    for image in images:
        key = image.name
        if counts[sizes.get(key, -1)] > 1:  # Only files of one size need reading.
            with suppress(OSError):
                key = "/" + digest([Path(str(image.path))])
        groups[key].append(image)
    return list(groups.values())
