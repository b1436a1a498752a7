"""What a job on image files needs of a detector, whether that works here or on a cluster."""

import os
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, cast

from yolocli.core.boxes import Boxes
from yolocli.core.errors import StrPath, YoloError
from yolocli.core.observer import counted_through
from yolocli.core.sizes import Size
from yolocli.storage.sources import Source

if TYPE_CHECKING:  # Scoring saved detections should not have to load a runtime.
    from yolocli.media.images import Pixels
    from yolocli.models.model import Model
    from yolocli.tuning.sample import Sample


class HasPath(Protocol):
    @property
    def path(self) -> str: ...


class Sighting(NamedTuple):
    """What was found in an image file. The boxes are not yet clipped."""

    size: Size
    boxes: Boxes
    pixels: Callable[[], Pixels]


class FileDetector(Protocol):
    @property
    def model(self) -> Model: ...
    @property
    def device(self) -> str: ...
    @property
    def settings(self) -> dict[str, Any]: ...

    def for_scoring(self, threshold: float | None) -> Self:
        """Return a copy that keeps every class, above this threshold or else its own."""

    def for_job(self, sample: Callable[[], Sample], begun_in: str | None = None) -> Self:
        """Return a detector that has chosen its precision, for the images that `sample` stands for.

        If the job was `begun_in` some precision, `fast` keeps to that.
        """

    def survey[F: HasPath, R](
        self, files: Iterable[F | YoloError], finish: Callable[[F, Sighting], R], live: bool = False
    ) -> Generator[R | YoloError]:
        """Yield `finish(file, sighting)` for each image file in order, or why it cannot be read."""


# A detector, a model's name or file, or a function that opens a detector. A job opens the last two
# only once it has checked its other arguments, because that can take a download.
type Openable[D] = D | StrPath | Callable[[], D]


def opened[D: FileDetector](detector: Openable[D]) -> D:
    if isinstance(detector, str | os.PathLike):
        from yolocli.inference.detector import Detector

        return cast(D, Detector(detector))
    return detector() if callable(detector) else detector


def boxes_in(detector: FileDetector, paths: list[str]) -> Generator[tuple[Size, Boxes] | YoloError]:
    """Yield each image's size and unclipped boxes, or why it cannot be read."""
    sources = (Source(path, path) for path in paths)
    with closing(detector.survey(sources, lambda _, seen: (seen.size, seen.boxes))) as outcomes:
        yield from counted_through(outcomes, len(paths))
