"""Detections written as labels, for pre-labelling. Labels that exist are never replaced."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from io import Writer
from pathlib import Path

from yolocli.core.errors import YoloError, counted
from yolocli.core.result import Result
from yolocli.datasets.dataset import Label, LabeledImage
from yolocli.datasets.discovery.layout import class_list_around
from yolocli.datasets.formats import FOR_FRAMES, FORMATS, READABLE, label_format
from yolocli.datasets.formats.many import MODEL_LABELLED
from yolocli.storage.files import read_start, reporting
from yolocli.storage.names import tidy_name
from yolocli.storage.outputs import OutputFolder, Register
from yolocli.storage.sources import Source
from yolocli.storage.writer import Claim

# Takes the name that the image has claimed, and its result.
Write = Callable[[Path, Result], None]


def as_labels(name: str, result: Result) -> LabeledImage:
    labels = [Label(found.class_id, *found.box, score=found.score) for found in result.detections]
    return LabeledImage(name, labels, (result.width, result.height), path=result.path)


def refuse_labels(path: Path) -> None:
    """Let --force replace earlier detections, but not somebody's labels."""
    with reporting(path):
        start = read_start(path, 2**16) if path.is_file() else b""
    is_records = start.startswith(
        (b'{"path"', b"path,width,height,class_id")
    )  # An image can be called anything.
    is_labels = re.search(rb'"images"|["<]annotations\b|\A.*\bxmin\b', start)
    if is_labels and not is_records and MODEL_LABELLED.encode() not in start[:100]:
        raise YoloError("this holds labels, and detections never replace labels.", path)


@contextmanager
def file_writer(
    format_name: str, names: Sequence[str], output: Claim | Writer[bytes], even_empty: bool
) -> Iterator[Write]:
    """Yield the function that adds an image. The file appears when it is complete."""
    with ExitStack() as stack:

        @cache
        def begun() -> Callable[[LabeledImage, str], None]:
            stream = (
                stack.enter_context(output.open(output.path))
                if isinstance(output, Claim)
                else output
            )
            return stack.enter_context(
                label_format(format_name).writer(stream, names, MODEL_LABELLED)
            )

        yield lambda name, result: begun()(as_labels("", result), name.as_posix())
        if even_empty:
            begun()


class LabelFolder:
    """A folder that gets a file for each image."""

    def __init__(self, format_name: str, folder: Path, register: Register | None = None) -> None:
        self._format, self._folder, self._suffix = format_name, folder, FORMATS[format_name].suffix
        self._files = OutputFolder(
            folder, lambda name: os.path.splitext(name)[0] + self._suffix, register
        )
        self._suffixes: dict[int, str] = {}  # Of the images so far, by their stems' hashes.
        self._class_list = folder / name if (name := label_format(format_name).class_list) else None
        self._files.reserve(name or "")
        # Darkflow's files are results, which no one edits, so --force may replace them.
        self.is_replaceable = format_name not in READABLE

    def has_files(self) -> bool:
        names = (name for _, _, names in os.walk(self._folder) for name in names)
        others = {label_format(name).class_list for name in FOR_FRAMES}
        return any(n.endswith(self._suffix) and n[0] != "." and n not in others for n in names)

    def claim(self, source: Source) -> Path:
        stem, suffix = os.path.splitext(os.path.abspath(source.path))
        if (other := self._suffixes.setdefault(hash(stem), sys.intern(suffix))) != suffix:
            problem = f"it would share its label file with {stem}{other}. Rename one."
            raise YoloError(problem, source.path)
        return self._files.claim(source)

    @contextmanager
    def writing(self, claim: Claim, names: Sequence[str], force: bool) -> Iterator[Write]:
        """Yield the function that writes an image's file. One that exists is passed over."""
        render, kept = label_format(self._format).render, list[Path]()
        replaceable = self.is_replaceable
        if self._format == "darknet":
            _check_class_lists(self._folder, names)

        def write(target: Path, result: Result) -> None:
            if self._class_list and not self._class_list.exists():
                claim.write(self._class_list, "".join(f"{name}\n" for name in names).encode())
            if os.path.lexists(target) and not (
                force and replaceable and _is_darkflow_result(target)
            ):
                kept.append(target)
                return
            image = as_labels(Path(result.path or "").stem, result)
            with suppress(ValueError):  # Windows has no relative path to another drive.
                image.file_name = os.path.relpath(str(result.path), target.parent)
            claim.write(target, render(image, names).encode())

        yield write
        if kept:
            claim.publish()
            way_out = (
                "Use --force to replace them."
                if replaceable and not force
                else "Detections never replace labels: remove those files, or use another folder."
            )
            raise YoloError(
                f"wrote nothing for {counted(len(kept), 'image')} whose file exists, "
                f"such as {kept[0]}.\n{way_out}"
            )


def _check_class_lists(folder: Path, names: Sequence[str]) -> None:
    """Darknet's classes are numbers, which must mean the same in every file of a folder."""
    listed, file = class_list_around(str(folder))
    if listed and listed[: len(names)] != tuple(map(tidy_name, names)):
        raise YoloError(
            "the labels here use other classes than the model. Choose another folder.", file
        )


def _is_darkflow_result(path: Path) -> bool:
    with reporting(path):
        return (
            re.match(rb'\s*\[\s*(\]|\{\s*"label".*"topleft")', read_start(path, 4096), re.DOTALL)
            is not None
        )
