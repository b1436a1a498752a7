"""The detector that users hold: a model, an engine for it, and the settings that choose boxes."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import copy
from dataclasses import replace
from os import PathLike
from types import MappingProxyType
from typing import Any, Literal, Self, cast, overload

import numpy as np

from yolocli.core.boxes import Boxes
from yolocli.core.cores import usable_cores
from yolocli.core.errors import StrPath, UsageError, YoloError, counted
from yolocli.core.result import Result
from yolocli.core.sizes import Size, as_size
from yolocli.engines.choice import Request, Way, open_plain
from yolocli.engines.protocol import Engine
from yolocli.inference.finder import Finder, Search, Selection
from yolocli.inference.survey import HasPath, Sighting
from yolocli.inference.tiling import TiledFinder, Tiling
from yolocli.media.images import Pixels, read_image, size_of
from yolocli.media.inputs import Input, Snapshot, is_one, pixels_of, snapshot
from yolocli.models.catalog import BUILT_IN
from yolocli.models.locate import named_model
from yolocli.models.model import Model
from yolocli.models.opening import open_model
from yolocli.storage.names import Classes, find_classes
from yolocli.tuning.sample import Sample, given_sample, sample_of

# From RGB or grey pixels to their detections, which are not yet clipped.
type Find = Callable[[Pixels], Boxes]
type ByClass = Mapping[str, float] | Mapping[int, float] | Iterable[tuple[str | int, float]]


class Detector:
    """A Darknet model, ready to find objects. The arguments are `yolocli detect`'s options.

    `threshold`, `class_thresholds`, `nms`, `agnostic`, `classes` and `hierarchy_threshold` can be
    changed afterwards.
    """

    # Setting any other attribute is then an error, where it would silently change nothing.
    __slots__ = (
        *("__weakref__", "_calibration", "_choosing", "_finder", "_model", "_request"),
        *("_selection", "_tiling", "_way"),
    )

    def __init__(
        self,
        model: StrPath | Model | None = None,
        *,
        weights: StrPath | None = None,
        names: StrPath | Iterable[str] | None = None,
        size: int | Size | None = None,
        resize: Literal["stretch", "letterbox"] | None = None,
        interpolation: Literal["darknet", "opencv"] = "darknet",
        threshold: float = 0.25,
        class_thresholds: ByClass | None = None,
        nms: float = 0.45,
        agnostic: bool = False,
        classes: Classes | None = None,
        hierarchy_threshold: float = 0.5,
        tile: bool = False,
        tile_size: int | Size | None = None,
        tile_overlap: float | None = None,
        precision: Literal["fp32", "bf16", "fp16", "int8", "fast"] = "fp32",
        calibration: StrPath | Iterable[StrPath] = (),
        engine: Literal["auto", "onnxruntime", "openvino", "torch"] | Way | None = None,
        device: str = "auto",
        threads: int | None = None,
        batch: int = 8,
    ) -> None:
        if batch < 1 or (threads is not None and threads < 1):
            raise YoloError("threads and batch must be at least 1.")
        way, named = (engine, engine.engine) if isinstance(engine, Way) else (None, engine)
        self._request = Request(precision, named, device, threads or usable_cores(), batch)
        self._calibration = given_sample(calibration)
        if self._calibration and precision in ("fp32", "bf16"):
            raise UsageError("--calibration is for --precision fast, int8 or fp16.")
        if not isinstance(model, Model):
            listed = names if names is None or isinstance(names, str | PathLike) else tuple(names)
            model = open_model(model, weights, listed, as_size(size))
        self._model = model = model.resizing(resize, interpolation)
        wanted = _wanted(classes, model)
        self._selection = Selection(threshold, nms, wanted, hierarchy_threshold, bool(agnostic))
        self.class_thresholds = class_thresholds
        self._tiling = None
        if tile or tile_size is not None or tile_overlap is not None:
            self._tiling = Tiling.of(as_size(tile_size), tile_overlap, model.description.size)
        self._way: Way | None = None
        self._choosing = threading.Lock()
        self._request = self._request.suited_to(model)
        if way:
            self._run_on(way, way.open(model, self._request.threads, batch))
        elif self._request.is_plain:
            self._run_on(*open_plain(model, self._request))

    def __repr__(self) -> str:
        classes = counted(len(self.names), "class")
        return f"<Detector of {self._model.path.name}: {classes}, on {self.device}>"

    @property
    def model(self) -> Model:
        return self._model

    @property
    def names(self) -> tuple[str, ...]:
        """The class names, by class number."""
        return self._model.description.names

    @property
    def device(self) -> str:
        """Where the model runs, such as `cpu` or `cuda:0`."""
        return (self._way or self._request).device

    @property
    def engine(self) -> str:
        return (self._way or self._request).engine or "auto"

    @property
    def precision(self) -> str:
        """Like `engine` and `device`, this is as it was asked for until the first images decide."""
        if self._way:
            return self._model.reduced(self._way.reduction).description.precision
        return self._request.precision

    @property
    def way(self) -> Way | None:
        """How the model runs. As another detector's `engine`, it makes that one run alike."""
        return self._way

    @property
    def threshold(self) -> float:
        """Scores above this are kept."""
        return self._selection.threshold

    @threshold.setter
    def threshold(self, value: float) -> None:
        self._selection = replace(self._selection, threshold=value)

    @property
    def class_thresholds(self) -> Mapping[int, float]:
        """The classes that have their own threshold, by number. Names can be assigned too."""
        return MappingProxyType(dict(self._selection.class_thresholds))

    @class_thresholds.setter
    def class_thresholds(self, given: ByClass | None) -> None:
        pairs = given.items() if isinstance(given, Mapping) else given or ()
        own = {n: value for name, value in pairs for n in _wanted([name], self._model) or ()}
        self._selection = replace(self._selection, class_thresholds=tuple(sorted(own.items())))

    @property
    def selection(self) -> Selection:
        return self._selection

    @property
    def nms(self) -> float:
        """A box that overlaps a better one of its class by more than this is suppressed."""
        return self._selection.nms

    @nms.setter
    def nms(self, value: float) -> None:
        self._selection = replace(self._selection, nms=value)

    @property
    def agnostic(self) -> bool:
        """Whether a box also suppresses those of other classes."""
        return self._selection.agnostic

    @agnostic.setter
    def agnostic(self, value: bool) -> None:
        self._selection = replace(self._selection, agnostic=bool(value))

    @property
    def hierarchy_threshold(self) -> float:
        """For YOLO9000: lower values give more specific classes."""
        return self._selection.hierarchy_threshold

    @hierarchy_threshold.setter
    def hierarchy_threshold(self, value: float) -> None:
        self._selection = replace(self._selection, hierarchy_threshold=value)

    @property
    def classes(self) -> tuple[int, ...] | None:
        """The numbers of the classes that are kept, or None for all. Names can be assigned too."""
        return self._selection.classes

    @classes.setter
    def classes(self, value: Classes | None) -> None:
        self._selection = replace(self._selection, classes=_wanted(value, self._model))

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that, with the model's files, decide the boxes."""
        selection, described, tiling = self._selection, self._model.description, self._tiling
        return {
            "size": list(described.size),
            "resize": described.resize,
            "interpolation": described.interpolation,
            "threshold": selection.threshold,
            "class_thresholds": list(map(list, selection.class_thresholds)) or None,
            "nms": selection.nms,
            "agnostic": selection.agnostic,
            "classes": None if selection.classes is None else list(selection.classes),
            "hierarchy_threshold": selection.hierarchy_threshold,
            "tile_size": tiling and list(tiling.size),
            "tile_overlap": tiling and tiling.overlap,
            "precision": (self._way or self._request).precision,
        }

    @overload
    def detect(self, images: Input) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def detect(self, images: Iterable[Input]) -> list[Result]: ...
    def detect(self, images: Input | Iterable[Input]) -> Result | list[Result]:
        """Find the objects in one image, or in each of many.

        An image is a path, the bytes of an image file, a Pillow image, or a uint8 array that is
        RGB (height, width, 3) or grey (height, width).
        """
        results = list(self.stream(images))
        return results[0] if is_one(images) else results

    def stream(
        self, images: Input | Iterable[Input], on_error: Callable[[YoloError], object] | None = None
    ) -> Iterator[Result]:
        """Yield a result for each image, in order, holding only a few images at a time.

        An unreadable image raises YoloError. With `on_error`, it is passed there and skipped.
        """

        def attempt(image: Snapshot, find: Find) -> Result | YoloError:
            try:
                pixels = pixels_of(image)
                size, path = size_of(pixels), image if isinstance(image, str) else None
                return Result(path, *size, find(pixels).clipped(*size), self.names)
            except YoloError as error:
                return error

        many = cast(Iterable[Input], [images] if is_one(images) else images)
        if not self._way:  # An iterator may be live, so it is not read ahead.
            ahead = many if isinstance(many, Sequence | np.ndarray) else ()
            self._settle(sample_of(cast(Sequence[Input], ahead)))
        with closing(self.map(attempt, map(snapshot, many))) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, Result):
                    yield outcome
                elif on_error:
                    on_error(outcome)
                else:
                    raise outcome

    def map[T, R](
        self,
        job: Callable[[T, Find], R],
        items: Iterable[T],
        live: bool = False,
        fresh: bool = False,
    ) -> Generator[R]:
        """Yield `job(item, find)` in order. Jobs run side by side, with their own I/O."""

        def with_selection(item: T, search: Search) -> R:
            return job(item, lambda pixels: search(pixels, self._selection))

        self._settle(Sample())
        return self._finder.map(with_selection, items, live, fresh)

    def survey[F: HasPath, R](
        self, files: Iterable[F | YoloError], finish: Callable[[F, Sighting], R], live: bool = False
    ) -> Generator[R | YoloError]:
        def job(file: F | YoloError, find: Find) -> R | YoloError:
            if isinstance(file, YoloError):
                return file
            try:
                pixels = read_image(file.path)
            except YoloError as error:
                return error
            return finish(file, Sighting(size_of(pixels), find(pixels), lambda: pixels))

        return self.map(job, files, live)

    def for_scoring(self, threshold: float | None) -> Self:
        twin = copy(self)
        twin.classes = None
        if threshold is not None:
            twin.threshold, twin.class_thresholds = threshold, None
        return twin

    def for_job(self, sample: Callable[[], Sample], begun_in: str | None = None) -> Self:
        if self._way:
            return self
        twin = copy(self)
        twin._settle(sample(), begun_in)
        return twin

    def _settle(self, sample: Sample, begun_in: str | None = None) -> None:
        """Choose the way to run, unless that has been done."""
        with self._choosing:
            if self._way:
                return
            from yolocli.tuning.choice import choose

            given = self._calibration
            if self._tiling:
                sample, given = self._tiling.sampled(sample), given and self._tiling.sampled(given)
            self._run_on(*choose(self._model, self._request, sample, given, begun_in))

    def _run_on(self, way: Way, engine: Engine) -> None:
        finder = Finder(self._model.description, engine)
        self._finder = TiledFinder(finder, self._tiling) if self._tiling else finder
        self._way = way


def _wanted(classes: Classes | None, model: Model) -> tuple[int, ...] | None:
    if classes is None:
        return None
    try:
        return tuple(sorted(set(find_classes(classes, model.description.names, "the model"))))
    except YoloError as error:
        if model.path != named_model(BUILT_IN).cfg:
            raise
        hint = "The built-in model knows VOC's 20 classes. For COCO's 80, use --model yolov4-tiny."
        raise YoloError(f"{error}\n{hint}") from None
