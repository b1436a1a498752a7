"""The classifier that users hold, and what it says of an image."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast, overload

import numpy as np

from yolocli.core.boxes import Array
from yolocli.core.errors import StrPath, YoloError, check_number
from yolocli.core.sizes import Size, as_size
from yolocli.engines.choice import Way
from yolocli.engines.protocol import Run
from yolocli.engines.spreading import spread_over
from yolocli.inference.runner import EngineName, Precision, Runner, listed
from yolocli.media.inputs import Input, Snapshot, is_one, pixels_of
from yolocli.models.classifier import Scoring
from yolocli.models.opening import open_model
from yolocli.tuning.sample import Sample


class Guess(NamedTuple):
    class_id: int
    name: str
    score: float


@dataclass(frozen=True, eq=False)
class Classification:
    """What a classifier makes of one image.

    It has the image's `path`, the best `classes` as named tuples `(class_id, name, score)`, and an
    array of every class's `scores`.
    """

    path: str | None  # None for an image given in memory.
    classes: list[Guess]  # The best few, by falling score.
    scores: Array = field(repr=False)  # Every class's, by number.

    def to_dict(self) -> dict[str, Any]:
        """Return the record that `yolocli classify` writes as JSON."""
        return {"path": self.path, "classes": [guess._asdict() for guess in self.classes]}


class Classifier(Runner):
    """A Darknet classifier, ready to run. The arguments are `yolocli classify`'s options."""

    __slots__ = ("_top",)

    def __init__(
        self,
        model: StrPath | None = None,
        *,
        weights: StrPath | None = None,
        names: StrPath | Iterable[str] | None = None,
        size: int | Size | None = None,
        top: int = 5,
        precision: Precision = "fp32",
        calibration: StrPath | Iterable[StrPath] = (),
        engine: EngineName | Way | None = None,
        device: str = "auto",
        threads: int | None = None,
        batch: int = 8,
    ) -> None:
        super().__init__(precision, calibration, engine, device, threads, batch)
        self.top = top
        self._model = open_model(model, weights, listed(names), as_size(size), classifier=True)
        self._start()

    @property
    def top(self) -> int:
        """How many classes are listed for an image."""
        return self._top

    @top.setter
    def top(self, value: int) -> None:
        check_number("--top", value, 1)
        self._top = value

    @overload
    def classify(self, images: Input) -> Classification: ...  # type: ignore[overload-overlap]
    @overload
    def classify(self, images: Iterable[Input]) -> list[Classification]: ...
    def classify(self, images: Input | Iterable[Input]) -> Classification | list[Classification]:
        """Classify one image, or each of many. They are given as to `Detector.detect`."""
        results = list(self.stream(images))
        return results[0] if is_one(images) else results

    def stream(
        self, images: Input | Iterable[Input], on_error: Callable[[YoloError], object] | None = None
    ) -> Iterator[Classification]:
        """Yield a result for each image, in order, as `Detector.stream` does."""
        return self._stream(images, self.outcomes, on_error)

    def outcomes(
        self, images: Iterable[Snapshot], live: bool = False
    ) -> Generator[Classification | YoloError]:
        """Yield each image's result, or why it has none. `ordered_map` explains `live`."""
        self._settle(Sample())
        return spread_over(self._engine, self._classify, images, live)

    def _classify(self, image: Snapshot, run: Run) -> Classification | YoloError:
        try:
            pixels = pixels_of(image)
        except YoloError as error:
            return error
        scores = cast(Scoring, self._model.description).scores(run(pixels, -math.inf))
        if not np.isfinite(scores).all():
            raise YoloError(
                "its scores are not numbers, so its weights are damaged.", self._model.path
            )
        best = np.argsort(-scores, kind="stable")[: self._top].tolist()
        guesses = [Guess(n, self.names[n], round(float(scores[n]), 6)) for n in best]
        return Classification(image if isinstance(image, str) else None, guesses, scores)
