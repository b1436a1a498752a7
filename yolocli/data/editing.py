"""Renaming, merging and dropping classes and boxes."""

from collections.abc import Sequence

from yolocli.data.dataset import Dataset, renumber
from yolocli.names import find_classes


def edit_classes(
    dataset: Dataset, renames: Sequence[tuple[str, str]], drop: Sequence[str], keep: Sequence[str]
) -> None:
    """All arguments use the old names. Classes that end up with one name are merged."""

    def find(entries: Sequence[str]) -> list[int]:
        return find_classes(entries, dataset.names, "the dataset")

    wanted = set(find(keep) if keep else range(len(dataset.names))) - set(find(drop))
    renamed = {index: new for old, new in renames for index in find([old])}
    # A class that is merged into another takes that one's place. The rest keep their order.
    targets = {
        dataset.names[index]: index for index in sorted(wanted - renamed.keys(), reverse=True)
    }
    home = {
        index: targets.setdefault(renamed[index], index) if index in renamed else index
        for index in sorted(wanted)
    }
    number = {index: new_id for new_id, index in enumerate(sorted(set(home.values())))}
    renumber(
        dataset.images, [number[home[n]] if n in home else None for n in range(len(dataset.names))]
    )
    dataset.names = [renamed.get(index, dataset.names[index]) for index in number]


def drop_difficult(dataset: Dataset) -> None:
    for image in dataset.images:
        image.labels = [label for label in image.labels if not (label.difficult or label.crowd)]
