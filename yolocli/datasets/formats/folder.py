"""What the formats share in writing a dataset as a folder."""

import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from io import BytesIO, Writer
from typing import Literal

from yolocli.core.forks import spread
from yolocli.datasets.dataset import Dataset, LabeledImage
from yolocli.datasets.staging import Stage, create, link
from yolocli.storage.files import reporting

type Render = Callable[[LabeledImage, Sequence[str]], str]
# Given a stream, the classes and a note, yields the function that adds an image under a file name.
type FileWriter = Callable[
    [Writer[bytes], Sequence[str], str], AbstractContextManager[Callable[[LabeledImage, str], None]]
]
type ImageFiles = Literal["link", "copy", "none"]

# Where the images go that are in none of a dataset's splits.
REST = "other"


@dataclass(frozen=True)
class FolderWriter:
    dataset: Dataset
    stage: Stage
    image_files: ImageFiles
    render: Render
    suffix: str  # Of the label files.

    def files(
        self,
        label_folder: str | None,
        image_folder: str,
        respell: Callable[[str], str] = str,
        name_of: Callable[[LabeledImage], str] = lambda image: image.name,
    ) -> dict[str, str]:
        """Write a label file for each image, and link or copy it. Return where each image belongs.

        `respell` may change an image's suffix, and `name_of` the rest of its name.
        """
        images, names, reserve = self.dataset.images, self.dataset.names, self.stage.reserve
        files = {
            image.name: image_folder + name_of(image) + respell(image.suffix) for image in images
        }
        jobs = [
            (
                image,
                reserve(label_folder + name_of(image) + self.suffix) if label_folder else "",
                reserve(files[image.name]) if image.path and self.image_files != "none" else "",
            )
            for image in images
        ]
        place = _copy if self.image_files == "copy" else link

        def write(share: Sequence[tuple[LabeledImage, str, str]]) -> None:
            for image, label_path, image_path in share:
                if label_path:
                    create(label_path, self.render(image, names))
                if image_path:
                    place(str(image.path), image_path)

        spread(write, jobs)
        return files

    def lists(self, files: dict[str, str]) -> None:
        """Write a list for each split, given where each image belongs."""
        for split, images in self.splits("").items():
            if split:
                self.stage.paths(f"{split}.txt", (files[image.name] for image in images))

    def one_file(self, name: str, writer: FileWriter, images: Sequence[LabeledImage]) -> None:
        create(self.stage.reserve(name), one_file(writer, images, self.dataset.names))

    def splits(self, default: str) -> dict[str, list[LabeledImage]]:
        """Return each split's images. Those of a dataset with no splits are called `default`."""
        splits = {
            re.sub(r"[\s/\\]|^\.", "_", name): images
            for name, images in self.dataset.splits.items()
        }
        if rest := [image for image in self.dataset.images if not image.splits]:
            splits.setdefault(REST if splits else default, []).extend(rest)
        return splits


def one_file(writer: FileWriter, images: Sequence[LabeledImage], names: Sequence[str]) -> bytes:
    stream = BytesIO()
    with writer(stream, names, "Converted by yolocli") as add:
        for image in images:
            add(image, image.name + image.suffix)
    return stream.getvalue()


def _copy(source: str, path: str) -> None:
    """A source that cannot be read is named, and not taken for a fault of the output."""
    with reporting(source):
        original = open(source, "rb")  # noqa: SIM115
    with original, open(path, "xb") as copy:
        shutil.copyfileobj(original, copy)
