"""What the formats share that hold many images in one file."""

import os
from collections.abc import Callable

from yolocli.datasets import paths
from yolocli.datasets.dataset import ClassNumbers, LabeledImage, renumber
from yolocli.datasets.findings import Finding
from yolocli.datasets.formats.base import Batch, each_file

MAX_BYTES = 4 * 2**30
MODEL_LABELLED = "Model-labelled by yolocli detect"  # The note that begins a file of detections.

type ReadFile = Callable[[str, ClassNumbers, list[Finding]], list[LabeledImage]]


def read_files(
    read: ReadFile, files: list[str], ordered: bool, any_name: bool = False
) -> list[Batch]:
    """Read each file as a split, if it is named for one, or if several may have `any_name`.

    Classes are sorted, unless the files give them `ordered`.
    """
    splits = {file: _split_of(file, by_any_name=any_name and len(files) > 1) for file in files}
    if not any_name:  # train_labels.csv holds the split train.
        splits = {f: name and "".join(paths.without_roles([name])) for f, name in splits.items()}
    classes, findings = ClassNumbers(), list[Finding]()
    found = each_file(lambda file: read(file, classes, findings), splits, findings)
    kept = paths.without_trainval([split for split in splits.values() if split])
    wholes = [file for file in found if splits[file] and splits[file] not in kept]
    halves = {
        image.file_name for file in found if wholes and file not in wholes for image in found[file]
    }
    for file in wholes:  # Of trainval, only what its halves lack is left to read.
        found[file], splits[file] = (
            [image for image in found[file] if image.file_name not in halves],
            None,
        )
    for file, images in found.items():
        named = tuple(filter(None, [splits[file]]))
        for image in images:
            image.splits = image.splits or named
    images, names = [image for own in found.values() for image in own], list(classes)
    if not ordered:
        order = {name: n for n, name in enumerate(sorted(names, key=paths.natural_order))}
        renumber(images, [order[name] for name in names])
        names = list(order)
    return [Batch(images, names, findings)]


def _split_of(file: str, by_any_name: bool) -> str | None:
    stem = os.path.splitext(os.path.basename(file))[0].removeprefix("instances_")
    folder = (paths.place(os.path.dirname(file)) or ("",))[-1]
    if paths.split_word(stem):
        return stem
    if paths.is_split_folder(folder):
        return folder
    return (folder if stem.startswith("_") else stem) if by_any_name else None
