"""Matching a model's classes with a dataset's."""

import re
from collections.abc import Sequence

from yolocli.data.dataset import Dataset
from yolocli.data.paths import fold_name
from yolocli.errors import YoloError, warn

# Darknet and VOC spell six of COCO's classes otherwise. Two differ only by a space.
_SPELLINGS = {
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "sofa": "couch",
    "tvmonitor": "tv",
}
# COCO's 80 classes have the ids from 1 to 90, without these.
COCO_IDS = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


def match_classes(names: Sequence[str], dataset: Dataset) -> list[int]:
    """Return the dataset's number for each of `names`, or -1 where it has no such class."""
    if _are_numbers(names) != _are_numbers(dataset.names):
        return _by_number(names, dataset)
    exact = {name: index for index, name in reversed(list(enumerate(dataset.names)))}
    loose: dict[str, int] = {}
    for name, index in exact.items():
        loose[name_key(name)] = -1 if name_key(name) in loose else index
    # A class with its very name among these is taken, so "Tv" and "tv" stay apart on both sides.
    taken = {exact[name] for name in names if name in exact}
    close = (loose.get(name_key(name), -1) for name in names)
    matched = [
        exact.get(name, -1 if near in taken else near)
        for name, near in zip(names, close, strict=True)
    ]
    if names and max(matched) < 0:
        raise YoloError(
            f"no class of the detections ({_some(names)}) is one of the dataset's "
            f"({_some(dataset.names)}).\n"
            "Give the model's names with --names, or Darknet labels' with --dataset-names."
        )
    return matched


def _by_number(names: Sequence[str], dataset: Dataset) -> list[int]:
    """Numbers stand in for names only where the labels are numbers too, as Darknet's are."""
    if dataset.format != "darknet" and _are_numbers(names):
        raise YoloError("the detections' classes have no names to match. Give them with --names.")
    if dataset.format != "darknet" or (
        len(dataset.names) > len(names) and _are_numbers(dataset.names)
    ):
        raise YoloError(
            "the dataset's classes have no names to match. Give them with --dataset-names."
        )
    side = "--names" if _are_numbers(names) else "--dataset-names"
    warn(f"classes are matched by number, because one side has no names (see {side}).")
    if _are_numbers(dataset.names):
        dataset.names = list(names)
    return [index if index < len(dataset.names) else -1 for index in range(len(names))]


def _are_numbers(names: Sequence[str]) -> bool:
    return all(name == str(index) for index, name in enumerate(names))


def name_key(name: str) -> str:
    joined = re.sub(r"[\s_/-]", "", fold_name(name))
    return _SPELLINGS.get(joined, joined)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (", ..." if names[4:] else "")
