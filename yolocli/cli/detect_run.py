"""The work behind `yolocli detect`: from sources, through the detector, to records and pictures."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from yolocli.cli import terminal
from yolocli.cli.process import settle_memory
from yolocli.cli.records import FORMATS, record_writer
from yolocli.errors import StrPath, YoloError, counted
from yolocli.headers import is_drawn
from yolocli.images import read_image, write_image
from yolocli.models import locate
from yolocli.outputs import OutputFolder, check_outputs, picture_name
from yolocli.result import Result
from yolocli.runtime.detector import Detector, Find
from yolocli.sources import STDIN, Source, list_images

# An image and where its picture goes, or what went wrong in listing it.
Task = tuple[Source, Path | None] | YoloError
Outcome = tuple[tuple[Source, Result] | None, YoloError | None]


def open_detector(settings: dict[str, Any]) -> Detector:
    with terminal.download_progress() as progress:
        detector = Detector(**settings, progress=progress)
    settle_memory()
    return detector


def model_inputs(settings: dict[str, Any]) -> list[Path]:
    return locate.model_inputs(settings["model"], settings["weights"], settings["names"])


@dataclass(frozen=True)
class DetectRun:
    sources: Sequence[str]
    format_name: str
    output: Path | None
    draw: Path | None
    force: bool

    def run(self, settings: dict[str, Any]) -> None:
        """Write every image's result, and name on stderr each image that fails."""
        if not any(source == STDIN or os.path.lexists(source) for source in self.sources):
            for source in self.sources:  # Say so before downloading a model.
                terminal.error(f"{source}: No such file or directory.")
            return
        self._check_outputs(settings)
        detector = open_detector(settings)
        outcomes = detector.map(
            partial(self._work, detector), self._tasks(self.sources), self._live
        )
        images = detections = failures = 0
        started = time.perf_counter()
        with (
            self._writer(detector.names) as write,
            terminal.counter(
                "image", self._count, streaming=not self.output, typing=STDIN in self.sources
            ) as advance,
            closing(outcomes),
        ):
            for found, problem in outcomes:
                if found:
                    problem = write(*found) or problem
                    images += 1
                    detections += len(found[1].boxes)
                if problem:
                    terminal.error(str(problem))
                    failures += 1
                advance()
        if terminal.shows_progress() and images:
            rate = images / (time.perf_counter() - started)
            terminal.note(
                f"{counted(detections, 'detection')} in {counted(images, 'image')}"
                + (f", {rate:.1f} images/s" if images > 1 else "")
                + f" on {detector.device}"
                + (f"; {counted(failures, 'failure')}" if failures else "")
                + (f"; pictures in {self.draw}" if self.draw else "")
            )

    @contextmanager
    def _writer(
        self, names: Sequence[str]
    ) -> Iterator[Callable[[Source, Result], YoloError | None]]:
        """Yield a function that writes a result. It returns a fault of that image's alone."""
        if self.format_name in FORMATS:
            with record_writer(self.format_name, names, self.output) as write_record:
                yield lambda _, result: write_record(result)
            return
        from yolocli.cli import label_output

        if self.output and self.format_name != "coco":
            writer = label_output.file_writer(self.format_name, names, self.output, self.force)
        else:
            writer = label_output.coco_writer(names, self.output)

        def write(source: Source, result: Result) -> YoloError | None:
            try:
                return write_labels(source, result)
            except YoloError as error:
                if error.where != source.path:
                    raise
                return error

        with writer as write_labels:
            yield write

    @property
    def _settled(self) -> list[str]:
        """The sources that can be listed ahead of the work: not stdin, and not named pipes."""
        return [
            s for s in self.sources if s != STDIN and not (os.path.exists(s) and Path(s).is_fifo())
        ]

    @property
    def _live(self) -> bool:
        return len(self._settled) < len(self.sources)

    def _count(self) -> int | None:
        return None if self._live else sum(1 for _ in self._images())

    def _images(self, drawn_too: bool = False) -> Iterator[str]:
        listed = list_images(self._settled, None if drawn_too else self.draw, quiet=True)
        return (source.path for source in listed if isinstance(source, Source))

    def _tasks(self, sources: Sequence[str], quiet: bool = False) -> Iterator[Task]:
        pictures = OutputFolder(self.draw, picture_name) if self.draw else None
        for source in list_images(sources, self.draw, quiet):
            if isinstance(source, YoloError):
                yield source
            else:
                yield source, pictures.claim(source) if pictures else None

    def _check_outputs(self, settings: dict[str, Any]) -> None:
        def inputs() -> Iterator[StrPath]:
            piped = ["/dev/stdin"] if STDIN in self.sources else []
            return chain(piped, self._settled, model_inputs(settings), self._images())

        if self.draw and self.draw.is_dir():
            # A source's subfolder is passed over as earlier output, so it must hold nothing else.
            passed_over = set(self._images(drawn_too=True)).difference(self._images())
            if original := next((path for path in sorted(passed_over) if not is_drawn(path)), None):
                raise YoloError(
                    f"it holds input images, such as {original}. Draw into another folder.",
                    self.draw,
                )
        one_file = self.format_name in (*FORMATS, "coco")
        if self.output and self.format_name == "coco":
            from yolocli.cli.label_output import check_coco_output

            check_coco_output(self.output)
        tasks = self._tasks(self._settled, quiet=True) if self.draw else ()
        pictures = (task[1] for task in tasks if not isinstance(task, YoloError))
        check_outputs(filter(None, chain([self.output] * one_file, pictures)), inputs, self.force)

    def _work(self, detector: Detector, task: Task, find: Find) -> Outcome:
        if isinstance(task, YoloError):
            return None, task
        source, picture = task
        try:
            pixels = read_image(source.path)
        except YoloError as error:
            return None, error
        result = detector.result(source.path, pixels, find)
        if picture:
            from yolocli.draw import draw_boxes

            try:
                check_outputs([picture], lambda: [source.path], self.force)
                if self._live and picture.exists() and not is_drawn(picture):
                    raise YoloError(
                        "this may be an input still to come, so it is not replaced.", picture
                    )
                write_image(picture, draw_boxes(pixels, result.boxes, result.names))
            except YoloError as error:
                return (source, result), error
        return (source, result), None
