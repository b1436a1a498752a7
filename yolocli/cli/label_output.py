"""Detections written as labels, for pre-labelling. Labels that exist are never replaced."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from yolocli.data.dataset import Label, LabeledImage
from yolocli.data.formats import coco
from yolocli.data.layout import class_list_around
from yolocli.data.writing import SUFFIXES, renderer
from yolocli.errors import YoloError, counted
from yolocli.files import atomic_write, read_start, reporting
from yolocli.outputs import OutputFolder
from yolocli.result import Result
from yolocli.sources import Source

Write = Callable[[Source, Result], None]

_COCO_NOTE = "Model-labelled by yolocli detect"
_CLASS_LISTS = {"darknet": "classes.txt", "voc": "labels.txt", "bbox": "class.txt"}


def as_labels(name: str, result: Result) -> LabeledImage:
    labels = [Label(found.class_id, *found.box, score=found.score) for found in result.detections]
    return LabeledImage(name, labels, (result.width, result.height), path=result.path)


def check_coco_output(path: Path) -> None:
    """Let --force replace earlier detections, but not somebody's labels."""
    if path.is_file():
        with reporting(path), path.open("rb") as stream:
            start = stream.read(2**16)
        if _COCO_NOTE.encode() not in start and (b'"images"' in start or b'"annotations"' in start):
            raise YoloError("this holds labels, and detections never replace labels.", path)


@contextmanager
def coco_writer(names: Sequence[str], output: Path | None) -> Iterator[Write]:
    """Yield the function that adds an image. The file appears when it is complete."""
    files = OutputFolder(Path(), str)
    with ExitStack() as stack:
        add = None

        def write(source: Source, result: Result) -> None:
            nonlocal add
            if add is None:
                stream = stack.enter_context(atomic_write(output)) if output else sys.stdout.buffer
                add = stack.enter_context(coco.writer(stream, names, _COCO_NOTE))
            add(as_labels("", result), files.claim(source).as_posix())

        yield write


@contextmanager
def file_writer(
    format_name: str, names: Sequence[str], folder: Path, force: bool
) -> Iterator[Write]:
    """Yield the function that writes an image's own file. Images that have one are passed over."""
    render, suffix = renderer(format_name), SUFFIXES[format_name]
    files = OutputFolder(folder, lambda name: os.path.splitext(name)[0] + suffix)
    stems: dict[str, str] = {}
    kept: list[Path] = []
    class_list = folder / _CLASS_LISTS[format_name] if format_name in _CLASS_LISTS else None
    if class_list:
        files.claim(Source(class_list.name, class_list.name))
    if format_name == "darknet":
        _check_class_lists(folder, names)

    def write(source: Source, result: Result) -> None:
        path = os.path.abspath(source.path)
        if (other := stems.setdefault(os.path.splitext(path)[0], path)) != path:
            raise YoloError(f"it would share its label file with {other}. Rename one.", source.path)
        if class_list and not class_list.exists():
            with atomic_write(class_list) as stream:
                stream.write("".join(f"{name}\n" for name in names).encode())
        target = files.claim(source)
        # Darkflow's files are results, which no one edits, so --force may replace them.
        if os.path.lexists(target) and not (
            force and format_name == "darkflow" and _is_darkflow_result(target)
        ):
            kept.append(target)
            return
        text = render(as_labels(Path(path).stem, result), names)
        with atomic_write(target) as stream:
            stream.write(text.encode())

    yield write
    if kept:
        way_out = (
            "Use --force to replace them."
            if format_name == "darkflow" and not force
            else "Detections never replace labels: remove those files, or choose another folder."
        )
        raise YoloError(
            f"wrote nothing for {counted(len(kept), 'image')} whose file exists, "
            f"such as {kept[0]}.\n{way_out}"
        )


def _check_class_lists(folder: Path, names: Sequence[str]) -> None:
    """Darknet's classes are numbers, which must mean the same in every file of a folder."""
    listed, file = class_list_around(str(folder))
    if listed and listed[: len(names)] != tuple(names):
        raise YoloError(
            "the labels here use other classes than the model. Choose another folder.", file
        )


def _is_darkflow_result(path: Path) -> bool:
    with reporting(path):
        return (
            re.match(rb'\s*\[\s*(\]|\{\s*"label".*"topleft")', read_start(path, 4096), re.DOTALL)
            is not None
        )
