"""The work behind `yolocli detect`: from sources, through the detector, to records and pictures."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from yolocli.cli import terminal
from yolocli.cli.records import record_writer
from yolocli.errors import StrPath, YoloError
from yolocli.images import lift_pillow_limit, read_image, write_image
from yolocli.models.locate import locate_model
from yolocli.outputs import OutputFolder, check_outputs
from yolocli.result import Result
from yolocli.runtime.detector import Detector, Find
from yolocli.sources import STDIN, Source, list_images

# An image and where its picture goes, or what went wrong in listing it.
Task = tuple[Source, Path | None] | YoloError


def open_detector(settings: dict[str, Any]) -> Detector:
    lift_pillow_limit()
    with terminal.download_progress() as progress:
        return Detector(**settings, progress=progress)


@dataclass(frozen=True)
class DetectRun:
    sources: Sequence[str]
    output: Path | None
    draw: Path | None
    force: bool

    def run(self, format_name: str, settings: dict[str, Any]) -> bool:
        """Write every image's result, and tell whether all went well."""
        self._check_outputs(settings)
        detector = open_detector(settings)
        live = len(self._settled) < len(self.sources)
        outcomes = detector.map(partial(self._work, detector), self._tasks(self.sources), live)
        images = detections = failures = 0
        started = time.perf_counter()
        with (
            record_writer(format_name, detector.names, self.output) as write,
            terminal.counter(
                "image", lambda: None if live else sum(1 for _ in self._images())
            ) as advance,
            closing(outcomes),
        ):
            for result, problem in outcomes:
                if result:
                    write(result)
                    images += 1
                    detections += len(result.boxes)
                if problem:
                    terminal.error(str(problem))
                    failures += 1
                advance()
        if terminal.shows_progress() and images:
            rate = images / (time.perf_counter() - started)
            terminal.note(
                terminal.counted(detections, "detection")
                + f" in {terminal.counted(images, 'image')}"
                + (f", {rate:.1f} images/s" if images > 1 else "")
                + f" on {detector.device}"
                + (f"; {terminal.counted(failures, 'failure')}" if failures else "")
                + (f"; pictures in {self.draw}" if self.draw else "")
            )
        return not failures

    @property
    def _settled(self) -> list[str]:
        """The sources that can be listed ahead of the work: not stdin, and not named pipes."""
        return [
            s for s in self.sources if s != STDIN and not (os.path.exists(s) and Path(s).is_fifo())
        ]

    def _images(self) -> Iterator[str]:
        listed = list_images(self._settled, self.draw)
        return (source.path for source in listed if isinstance(source, Source))

    def _tasks(self, sources: Sequence[str]) -> Iterator[Task]:
        pictures = OutputFolder(self.draw, _picture_name) if self.draw else None
        for source in list_images(sources, self.draw):
            if isinstance(source, YoloError):
                yield source
            else:
                yield source, pictures.claim(source) if pictures else None

    def _check_outputs(self, settings: dict[str, Any]) -> None:
        def inputs() -> Iterator[StrPath]:
            files = locate_model(settings["model"], settings["weights"], settings["names"])
            model = filter(None, (files.cfg, files.weights, files.names))
            return chain(self._settled, model, self._images())

        tasks = self._tasks(self._settled) if self.draw else ()
        pictures = (task[1] for task in tasks if not isinstance(task, YoloError))
        check_outputs(filter(None, chain([self.output], pictures)), inputs, self.force)

    def _work(
        self, detector: Detector, task: Task, find: Find
    ) -> tuple[Result | None, YoloError | None]:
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
                write_image(picture, draw_boxes(pixels, result.boxes, result.names))
            except YoloError as error:
                return result, error
        return result, None


def _picture_name(name: str) -> str:
    return name if name.lower().endswith((".jpg", ".jpeg", ".png")) else f"{name}.jpg"
