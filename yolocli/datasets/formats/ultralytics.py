"""Darknet's labels in Ultralytics' layout, with its data.yaml. It is read as darknet."""

import yaml

from yolocli.datasets import paths
from yolocli.datasets.dataset import LabeledImage
from yolocli.datasets.formats import darknet
from yolocli.datasets.formats.base import LabelFormat
from yolocli.datasets.formats.folder import FolderWriter


def write(folder: FolderWriter) -> None:
    """An image can be in only one folder, so the first of val, test and train takes it."""
    splits = folder.splits("train")
    train, valid = darknet.train_and_valid(splits)
    tests = [name for name in splits if paths.canonical_split(name) == "test"]
    folders = {valid: "val"} | dict.fromkeys(tests, "test") | {train: "train"}
    homes: dict[str, str] = {}
    for split in *folders, *splits:
        for image in splits.get(split, ()):
            homes.setdefault(image.name, folders.get(split, split))
    taken = {name.casefold() for name in homes}

    def name_of(image: LabeledImage) -> str:
        top, _, rest = image.name.partition("/")
        is_spare = rest and top in image.splits and rest.casefold() not in taken
        return f"{homes[image.name]}/{rest if is_spare else image.name}"

    folder.files("labels/", "images/", name_of=name_of)
    # With no `path`, the folders are found from the file's own, wherever that is moved.
    content: dict[str, object] = {"train": "images/train"}
    content["val"] = f"images/{folders[valid]}" if valid in splits else "valid.txt"
    content |= {"test": "images/test"} if tests else {}
    content["names"] = dict(enumerate(folder.dataset.names))
    folder.stage.absent += [] if valid in splits else ["valid.txt"]
    folder.stage.write("data.yaml", yaml.safe_dump(content, allow_unicode=True, sort_keys=False))


FORMAT = LabelFormat(darknet.render, write=write, holds={"fractions"}, fractional=True)
