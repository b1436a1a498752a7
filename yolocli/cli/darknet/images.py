"""`detect`, `detector test` and `yolo test`."""

import math
import os
import stat
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from yolocli.cli import terminal
from yolocli.cli.darknet import text
from yolocli.cli.darknet.arguments import Call
from yolocli.cli.darknet.project import PROMPT, Project, typed_paths
from yolocli.cli.darknet.saved_labels import SavedLabels
from yolocli.cli.terminal import say
from yolocli.core.boxes import Boxes
from yolocli.core.errors import YoloError, counted
from yolocli.core.observer import failure, note
from yolocli.inference.detector import Find
from yolocli.jobs.sinks.backups import replacing
from yolocli.media.draw import draw_boxes
from yolocli.media.headers import is_drawn
from yolocli.media.images import Pixels, read_image, size_of, write_image
from yolocli.models.catalog import CFG_FOLDER
from yolocli.models.locate import find_names
from yolocli.storage.files import reporting
from yolocli.storage.sources import IMAGE_SUFFIXES, STDIN

_PICTURE = Path("predictions.jpg")
_COCO_DATA = "cfg/coco.data"


class _Seen(NamedTuple):
    path: str
    pixels: Pixels
    boxes: Boxes
    seconds: float


def detector_test(call: Call) -> None:
    _test(Project(call))


def detect(call: Call) -> None:
    """Darknet always reads cfg/coco.data. Without that, the names beside the model will do."""
    if os.path.isfile(_COCO_DATA):
        _test(Project(replace(call, data=_COCO_DATA)))
        return
    names = find_names(Path(call.cfg), Path(call.weights))
    if not names and Project(call).network.head.classes == 80:
        names = CFG_FOLDER / "coco.names"
    _test(Project(call, names))


def yolo_test(call: Call) -> None:
    _test(Project(call, CFG_FOLDER / "voc.names"), version_1=True)


def _test(project: Project, version_1: bool = False) -> None:
    call, names = project.call, project.names
    project.check_outputs(call.out, _PICTURE, reading="" if call.source else STDIN)
    if call.out.lower().endswith(IMAGE_SUFFIXES):
        raise YoloError("-out takes a file for JSON. The picture is predictions.jpg.", call.out)
    detector = project.detector(call.thresh, 0.4 if version_1 else 0.45, may_letterbox=True)
    heads, hidden, labels = text.head_lines(project.network), text.hidden(names), SavedLabels()
    prompt = "" if call.source else PROMPT
    sources = [call.source] if call.source else typed_paths()
    # Whoever feeds a pipe may look at each picture. From a file, only the last one is seen.
    live = not call.source and not stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)

    def draw(seen: _Seen) -> None:
        shown = seen.boxes.of_classes(hidden, invert=True).clipped(*size_of(seen.pixels))
        with replacing("test", _PICTURE, patience=math.inf) as claim:  # Other runs may draw too.
            write_image(claim, _PICTURE, draw_boxes(seen.pixels, shown, names))

    number, last, drawable = 0, None, True
    with text.json_list(call.out) as add, closing(detector.map(_look, sources, live)) as outcomes:
        say(prompt)
        for seen in outcomes:
            if seen is None:
                say(prompt)
                continue
            number += 1
            if isinstance(seen, YoloError):
                add(text.json_entry(number, _note_bad(seen), [], (1, 1), names))
                say(prompt)
                continue
            size = size_of(seen.pixels)
            found = text.objects(seen.boxes.of_classes(hidden, invert=True))
            add(text.json_entry(number, seen.path, found, size, names))
            if call.save_labels:
                labels.save(seen.path, text.label_lines(text.objects(seen.boxes), size))
            if _PICTURE.exists() and os.path.samefile(seen.path, _PICTURE):
                drawable = is_drawn(_PICTURE)  # Otherwise it is somebody's photograph.
            if live and drawable:
                draw(seen)
            last = seen
            took = f"{seen.seconds:f} " if version_1 else f"{seen.seconds * 1000:f} milli-"
            lines = text.image_lines(found, names, call.ext_output)
            say(f"{heads}{seen.path}: Predicted in {took}seconds.\n{lines}{prompt}")
    if last and drawable and not live:
        draw(last)
    if last and not call.dont_show and terminal.current().is_watched:
        note(f"There is no window. The picture is {_PICTURE}.")
    if labels.kept:
        raise YoloError(
            f"saved nothing for {counted(len(labels.kept), 'image')} with labels from elsewhere, "
            f"such as {labels.kept[0]}.\nDetections never replace labels."
        )


def _look(path: str, find: Find) -> _Seen | YoloError | None:
    if not path:
        return None
    try:
        pixels = read_image(path)
    except YoloError as error:
        return error
    started = time.perf_counter()
    return _Seen(path, pixels, find(pixels), time.perf_counter() - started)


def _note_bad(error: YoloError) -> str:
    """Report an unreadable image, also in bad.list. Return its path."""
    failure(error)
    with reporting("bad.list"), open("bad.list", "ab") as stream:
        # If the failures are being tried again from that list, it would never end.
        if not os.path.sameopenfile(stream.fileno(), 0):
            stream.write(os.fsencode(str(error.where)) + b"\n")
    return str(error.where)
