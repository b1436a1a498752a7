"""The detector that users hold: a model, an engine for it, and the settings that choose boxes."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any, Literal, Self, overload

from yolocli.core.boxes import Boxes
from yolocli.core.errors import StrPath, YoloError
from yolocli.core.result import Result
from yolocli.core.sizes import Size, as_size
from yolocli.engines.choice import Way
from yolocli.engines.protocol import Engine
from yolocli.inference.finder import Finder, Search, Selection
from yolocli.inference.runner import EngineName, Precision, Runner, listed
from yolocli.inference.survey import HasPath, Sighting
from yolocli.inference.tiling import TiledFinder, Tiling
from yolocli.media.images import Pixels, read_image, size_of
from yolocli.media.inputs import Input, Snapshot, is_one, pixels_of
from yolocli.models.catalog import BUILT_IN
from yolocli.models.locate import named_model
from yolocli.models.model import Model
from yolocli.models.opening import open_model
from yolocli.storage.names import Classes, find_classes
from yolocli.tuning.sample import Sample

# From RGB or grey pixels to their detections, which are not yet clipped.
type Find = Callable[[Pixels], Boxes]
type ByClass = Mapping[str, float] | Mapping[int, float] | Iterable[tuple[str | int, float]]


class Detector(Runner):
    """A model, ready to find objects. The arguments are `yolocli detect`'s options.

    A size is a number or `(width, height)`, `names` can be a list, and `class_thresholds` is a dict
    such as `{"cat": 0.6}`. You can later set `threshold`, `class_thresholds`, `nms`, `agnostic`,
    `classes` and `hierarchy_threshold`, for the images that follow. Setting any other attribute
    raises `AttributeError`.
    """

    __slots__ = ("_finder", "_selection", "_tiling")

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
        precision: Precision = "fp32",
        calibration: StrPath | Iterable[StrPath] = (),
        engine: EngineName | Way | None = None,
        device: str = "auto",
        threads: int | None = None,
        batch: int = 8,
    ) -> None:
        super().__init__(precision, calibration, engine, device, threads, batch)
        if not isinstance(model, Model):
            model = open_model(model, weights, listed(names), as_size(size))
        self._model = model = model.resizing(resize, interpolation)
        wanted = _wanted(classes, model)
        self._selection = Selection(threshold, nms, wanted, hierarchy_threshold, bool(agnostic))
        self.class_thresholds = class_thresholds
        self._tiling = None
        if tile or tile_size is not None or tile_overlap is not None:
            self._tiling = Tiling.of(as_size(tile_size), tile_overlap, model.description.size)
        self._start()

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
        """Lower values give more specific classes from YOLO9000."""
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

        return self._stream(images, partial(self.map, attempt), on_error)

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

    def _use(self, engine: Engine) -> None:
        super()._use(engine)
        finder = Finder(self._model.description, engine)
        self._finder = TiledFinder(finder, self._tiling) if self._tiling else finder

    def _as_seen(self, sample: Sample) -> Sample:
        return self._tiling.sampled(sample) if self._tiling else sample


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
