"""The one path from pixels to boxes."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from yolocli.core.boxes import Boxes, suppress
from yolocli.core.errors import YoloError, check_number
from yolocli.engines.protocol import Engine, Run
from yolocli.engines.spreading import spread_over
from yolocli.media.images import Pixels, size_of
from yolocli.models.description import Description

MAX_RIVALS = 100_000  # NMS compares them all with all.


@dataclass(frozen=True)
class Selection:
    """Which of a model's boxes count as detections."""

    threshold: float
    nms: float
    classes: tuple[int, ...] | None  # The ones to keep, or None for all of them.
    hierarchy_threshold: float
    agnostic: bool  # NMS works across classes.
    class_thresholds: tuple[tuple[int, float], ...] = ()  # These classes have their own.

    def __post_init__(self) -> None:
        for name in "threshold", "nms", "hierarchy_threshold":
            if not 0 <= (value := getattr(self, name)) <= 1:
                raise YoloError(f"{name} must be from 0 to 1, not {value}.")
        for _, value in self.class_thresholds:
            check_number("a class's threshold", value, 0.0, 1)

    @property
    def lowest(self) -> float:
        return min([self.threshold, *(value for _, value in self.class_thresholds)])

    def strong(self, boxes: Boxes) -> Boxes:
        """Keep the boxes that score above their class's threshold."""
        limits = np.full(len(boxes), self.threshold, boxes.score.dtype)
        for class_id, value in self.class_thresholds:
            limits[boxes.class_id == class_id] = value
        return boxes[boxes.score > limits]


# From RGB or grey pixels to their detections, which are not yet clipped.
type Search = Callable[[Pixels, Selection], Boxes]


@dataclass(frozen=True)
class Finder:
    """Feeds whole images to a model, runs it on an engine, and reads what it says."""

    description: Description
    engine: Engine

    def map[T, R](
        self, job: Callable[[T, Search], R], items: Iterable[T], live: bool, fresh: bool
    ) -> Generator[R]:
        """Yield `job(item, search)` in order. `ordered_map` explains `live` and `fresh`."""

        def with_search(item: T, run: Run) -> R:
            return job(item, partial(self._search, run))

        return spread_over(self.engine, with_search, items, live, fresh)

    def _search(self, run: Run, pixels: Pixels, selection: Selection) -> Boxes:
        size, model = size_of(pixels), self.description
        rows = run(pixels, selection.lowest)
        boxes = model.read(rows, size, selection.lowest, selection.hierarchy_threshold)
        if selection.class_thresholds:
            boxes = selection.strong(boxes)
        if selection.classes is not None:
            boxes = boxes.of_classes(selection.classes)
        if len(boxes) > MAX_RIVALS and (
            selection.agnostic or np.bincount(boxes.class_id).max() > MAX_RIVALS
        ):
            raise YoloError(
                f"the boxes of one class are over the limit of {MAX_RIVALS:,} for an image. "
                "Raise --threshold, or check that the weights are trained."
            )
        if model.suppressed and not selection.agnostic:
            return boxes[np.argsort(-boxes.score, kind="stable")].scaled(*size)
        # NMS works on fractions of the image: the distance penalty depends on the axes' units.
        return suppress(boxes, selection.nms, model.nms_exponent, selection.agnostic).scaled(*size)
