"""The files that a Darknet command line names, found as Darknet finds them."""

import os
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from yolocli.cli.darknet.arguments import Call
from yolocli.cli.process import settle_memory
from yolocli.core.errors import YoloError, warn
from yolocli.datasets.dataset import Dataset, LabeledImage
from yolocli.datasets.findings import Finding, report
from yolocli.datasets.formats import darknet
from yolocli.datasets.formats.base import LabelFiles
from yolocli.network.graph import Network, read_network
from yolocli.storage.names import locate_from_data_file, read_data_file, read_names
from yolocli.storage.outputs import check_outputs
from yolocli.storage.sources import all_paths, list_file
from yolocli.storage.text_files import locate_listed, numbered_lines, open_text

if TYPE_CHECKING:
    from yolocli.inference.detector import Detector

PROMPT = "Enter Image Path: "
_MIRRORED = re.compile(r"(?<=[/\\])(JPEGImages|images(?=[/\\](train|val)201[47][/\\]))(?=[/\\])")
_LAST_IMAGES = re.compile(r"^(.*[/\\]|)(images|JPEGImages)(?=[/\\])", re.DOTALL)


class Project:
    def __init__(self, call: Call, names: Path | None = None) -> None:
        """`names` is the class list of a command that has no .data file."""
        self.call = call
        self.data = read_data_file(Path(call.data)) if call.data else {}
        self._names = names
        self._inputs = list(filter(None, (call.data, call.cfg, call.weights, call.source)))

    def file(self, key: str, default: str | None = None) -> Path:
        """Find the file that a key of the .data names: first from the working directory."""
        entry = self.data.get(key) or default
        if not entry:
            raise YoloError(f"there is no '{key} = FILE' line.", self.call.data)
        path = (
            Path(entry)
            if os.path.exists(entry)
            else locate_from_data_file(entry, Path(self.call.data))
        )
        if path is None:
            problem = (
                f"it gives {key} = {entry}, but" if key in self.data else f"it lacks {key}, and"
            )
            raise YoloError(f"{problem} there is no {entry}.", self.call.data)
        self._inputs.append(str(path))
        return path

    @cached_property
    def network(self) -> Network:
        return read_network(Path(self.call.cfg), quiet=True)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Like Darknet, this goes on with a class list that is too long."""
        count = self.network.head.classes
        path = self.file("names", "data/names.list") if self.call.data else self._names
        if path is None:
            return tuple(map(str, range(count)))
        listed = read_names(path)
        if sum(name != str(n) for n, name in enumerate(listed)) > count:  # Blank lines aside.
            warn(f"it has {len(listed)} names for {count} classes, so the first are used.", path)
            return listed[:count]
        if len(listed) < count:
            raise YoloError(f"it has {len(listed)} names, but the cfg has {count} classes.", path)
        return read_names(path, count)

    def detector(
        self, threshold: float, nms: float = 0.45, may_letterbox: bool = False
    ) -> Detector:
        """Open the model. Only some commands heed -letter_box."""
        from yolocli.inference.detector import Detector

        detector = Detector(
            self.call.cfg,
            weights=self.call.weights,
            names=self.names,
            resize="letterbox" if may_letterbox and self.call.letter_box else None,
            threshold=threshold,
            nms=nms,
            hierarchy_threshold=self.call.hier,
            device=self.call.device,
        )
        settle_memory()
        return detector

    def check_outputs(self, *outputs: str | Path, reading: str = "") -> None:
        """A rerun replaces its outputs, but never an input."""
        paths = map(Path, filter(None, outputs))
        check_outputs(paths, lambda: [*self._inputs, reading], force=True)

    def images(self, key: str, default: str | None = None) -> list[str]:
        return all_paths(list_file(str(self.file(key, default))))


def label_paths(image: str) -> list[str]:
    """Return where an image's labels may be. The first is AlexeyAB's replace_image_to_label."""
    beside = os.path.splitext(image)[0] + ".txt"
    places = _MIRRORED.sub("labels", beside, count=1), beside, _LAST_IMAGES.sub(r"\1labels", beside)
    return list(dict.fromkeys(places))


def read_labels(images: list[str], names: tuple[str, ...] = ()) -> Dataset:
    """Read each image's labels, as fractions. The images need not exist."""
    files = [next(filter(os.path.isfile, label_paths(path)), None) for path in images]
    if not any(files):
        raise YoloError("there is no such label file, nor any other.", label_paths(images[0])[0])
    ((found, _, findings),) = darknet.read(
        LabelFiles(list(dict.fromkeys(filter(None, files))), names)
    )
    by_file = {image.source: image for image in found}
    dataset = Dataset("darknet", list(names), [])
    for path, file in zip(images, files, strict=True):
        labels = list(by_file[file].labels) if file else []
        dataset.images.append(LabeledImage(path, labels, fractional=True, path=path, source=file))
        if not file:
            findings.append(Finding("no-labels", path, 0, "taken as background"))
    report(findings)
    return dataset


def typed_paths() -> Iterator[str]:
    with open_text(sys.stdin.fileno()) as stream:
        for _, line in numbered_lines(stream, "standard input"):
            yield next(locate_listed(line, [""]), line)
