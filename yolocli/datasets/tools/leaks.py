"""Files with the same bytes. Finding them is cheap enough for any command that uses splits."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from yolocli.core.errors import warn
from yolocli.datasets.dataset import Dataset, LabeledImage
from yolocli.datasets.findings import Finding, summary
from yolocli.datasets.paths import canonical_split
from yolocli.storage.files import digest, read_start


def check_splits(dataset: Dataset) -> Iterator[Finding]:
    """Find images in two splits, whether listed twice or copied."""
    if len(dataset.splits) < 2:
        return
    for group in group_copies(dataset.images):
        first, *copies = (dataset.images[number] for number in group)
        splits = sorted({split for image in (first, *copies) for split in image.splits})
        if len(splits) > 1:
            also = "".join(f"; the same as {image.path}" for image in copies[:2])
            yield Finding("leak", first.path or first.where, 0, " and ".join(splits) + also)


def warn_of_leaks(dataset: Dataset, only_copies: bool = False) -> None:
    """Warn if held-out images are also trained on, which makes every score on them too high."""
    names = {name for name in dataset.splits if canonical_split(name) == "train"}
    leaks = [
        leak
        for leak in (check_splits(dataset) if names else ())
        if names.intersection(leak.detail.partition(";")[0].split(" and "))
        and (";" in leak.detail or not only_copies)
    ]
    if leaks:
        warn(f"{summary(leaks)} Scores on them are too high.")


def group_copies(images: Sequence[LabeledImage]) -> list[list[int]]:
    """Group the places of the images whose files have the same bytes, in order.

    Each test is dearer than the last.
    """
    tests: list[Callable[[str], object]] = [
        os.path.getsize,
        lambda path: hash(read_start(path, 4096)),
        lambda path: digest([Path(path)]),
    ]
    groups = [list(range(len(images)))] if images else []
    for test in tests:
        finer = defaultdict(list)
        for group in groups:
            for number in group:
                key: object = number, None
                with suppress(OSError):
                    key = test(images[number].path or "") if len(group) > 1 else key
                finer[group[0], key].append(number)
        groups = list(finer.values())
    return sorted(groups)
