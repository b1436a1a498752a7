"""The one path from pixels to boxes."""

import operator
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import Literal, TypeVar, cast, overload

import numpy as np
from PIL import Image, ImageOps

from yolocli.boxes import Boxes
from yolocli.cores import usable_cores
from yolocli.errors import StrPath, YoloError
from yolocli.images import Pixels, read_image, to_rgb
from yolocli.models.catalog import BUILT_IN
from yolocli.models.download import Progress
from yolocli.models.locate import named_model
from yolocli.names import find_classes
from yolocli.network.tree import Tree
from yolocli.parallel import ordered_map
from yolocli.result import Result
from yolocli.runtime.engine import Run, open_engine
from yolocli.runtime.model import Model
from yolocli.runtime.opening import open_model
from yolocli.runtime.selection import Selection

T = TypeVar("T")
R = TypeVar("R")
Input = StrPath | Pixels | Image.Image
# From RGB or grey pixels to their detections, not yet clipped.
Find = Callable[[Pixels], Boxes]


class Detector:
    """A Darknet model, ready to find objects. The arguments are `yolocli detect`'s options."""

    def __init__(
        self,
        model: StrPath | None = None,
        *,
        weights: StrPath | None = None,
        names: StrPath | None = None,
        size: int | tuple[int, int] | None = None,
        resize: Literal["stretch", "letterbox"] | None = None,
        threshold: float = 0.25,
        nms: float = 0.45,
        classes: Iterable[str | int] | None = None,
        hierarchy_threshold: float = 0.5,
        device: str = "auto",
        threads: int | None = None,
        batch: int = 8,
        progress: Progress | None = None,
        passing: bool = False,  # For weights still in training: not cached, and not warned about.
    ) -> None:
        fractions = {"threshold": threshold, "nms": nms, "hierarchy_threshold": hierarchy_threshold}
        for name, value in fractions.items():
            if not 0 <= value <= 1:
                raise YoloError(f"{name} must be from 0 to 1, not {value}.")
        if resize not in (None, "stretch", "letterbox"):
            raise YoloError(f"resize must be 'stretch' or 'letterbox', not {resize!r}.")
        if batch < 1 or (threads is not None and threads < 1):
            raise YoloError("threads and batch must be at least 1.")

        opened = open_model(model, weights, names, _as_size(size), progress, passing)
        opened = opened.resizing(resize)
        self.description = described = opened.description
        self.names = described.names
        if isinstance(classes, str | int):
            classes = str(classes).split(",")
        self._selection = Selection(
            threshold,
            nms,
            described.nms_exponent,
            None if classes is None else _wanted(classes, opened),
            Tree(described.parents) if described.parents else None,
            hierarchy_threshold,
        )
        self._engine = open_engine(opened, device, threads or usable_cores(), batch)

    @property
    def device(self) -> str:
        """Where the model runs: `cpu` or `cuda:N`."""
        return self._engine.device

    @overload
    def detect(self, images: Input) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def detect(self, images: Iterable[Input]) -> list[Result]: ...
    def detect(self, images: Input | Iterable[Input]) -> Result | list[Result]:
        """Find the objects in one image, or in each of many.

        An image is a path, a Pillow image, or a uint8 array that is RGB (height, width, 3) or
        grey (height, width).
        """
        if _is_one(images):
            return self._detect(_snapshot(images), partial(self._find, self._engine.runner(False)))
        return list(self.stream(images))

    def stream(
        self, images: Input | Iterable[Input], on_error: Callable[[YoloError], object] | None = None
    ) -> Iterator[Result]:
        """Yield a result for each image, in order, holding only a few images at a time.

        An unreadable image raises YoloError. With `on_error`, it is passed there and skipped.
        """
        many = cast(Iterable[Input], [images] if _is_one(images) else images)

        def attempt(image: str | Pixels | YoloError, find: Find) -> Result | YoloError:
            try:
                return self._detect(image, find)
            except YoloError as error:
                return error

        with closing(self.map(attempt, map(_snapshot, many))) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, Result):
                    yield outcome
                elif on_error:
                    on_error(outcome)
                else:
                    raise outcome

    def map(
        self,
        job: Callable[[T, Find], R],
        items: Iterable[T],
        live: bool = False,
        fresh: bool = False,
    ) -> Generator[R, None, None]:
        """Yield `job(item, find)` in order. Jobs run side by side, with their own I/O."""
        many = True
        if not live:
            items = iter(items)
            enough = max(self._engine.workers // 2, 1) + 1
            first = list(islice(items, enough))
            many, items = len(first) == enough, chain(first, items)
        find = partial(self._find, self._engine.runner(many))
        if many:
            yield from ordered_map(
                lambda item: job(item, find), items, self._engine.workers, live, fresh
            )
        else:
            yield from (job(item, find) for item in items)

    def boxes_in(self, paths: Iterable[str], clip: bool) -> Iterator[Boxes]:
        """Yield each image's detections, for scoring. Darknet scores them unclipped."""

        def job(path: str, find: Find) -> Boxes:
            pixels = read_image(path)
            return self.result(path, pixels, find).boxes if clip else find(pixels)

        return self.map(job, paths)

    def result(self, path: str | None, pixels: Pixels, find: Find) -> Result:
        height, width = pixels.shape[:2]
        return Result(path, width, height, find(pixels).clipped(width, height), self.names)

    def _detect(self, image: str | Pixels | YoloError, find: Find) -> Result:
        if isinstance(image, YoloError):
            raise image
        if isinstance(image, str):
            return self.result(image, read_image(image), find)
        return self.result(None, image, find)

    def _find(self, run: Run, pixels: Pixels) -> Boxes:
        height, width = pixels.shape[:2]
        image, placement = self.description.prepare(pixels)
        return self._selection.apply(run(image), placement, width, height)


def _wanted(classes: Iterable[str | int], model: Model) -> list[int]:
    try:
        return find_classes(classes, model.description.names, "the model")
    except YoloError as error:
        if model.path != named_model(BUILT_IN).cfg:
            raise
        hint = "The built-in model knows VOC's 20 classes. For COCO's 80, use --model yolov4-tiny."
        raise YoloError(f"{error}\n{hint}") from None


def _as_size(size: object) -> tuple[int, int] | None:
    if size is None:
        return None
    try:
        width, height = map(operator.index, size if isinstance(size, Iterable) else (size, size))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise YoloError(f"size must be a whole number or (width, height), not {size!r}.") from None
    return width, height


def _is_one(images: object) -> bool:
    return isinstance(images, str | bytes | np.ndarray) or not isinstance(images, Iterable)


def _snapshot(image: object) -> str | Pixels | YoloError:
    """Return a path, or a (height, width, 1 or 3) copy: the caller may reuse its buffer."""
    if isinstance(image, str | os.PathLike):
        return os.fsdecode(image)
    if isinstance(image, Image.Image):
        try:
            image = to_rgb(ImageOps.exif_transpose(image))
        except (OSError, ValueError) as error:
            return YoloError(f"cannot read the image: {error}.")
    if not isinstance(image, np.ndarray):
        return YoloError(
            f"expected a path, an array or a Pillow image, found {type(image).__name__}."
        )
    if (
        image.dtype != np.uint8
        or image.ndim < 2
        or image.shape[2:] not in ((), (1,), (3,), (4,))
        or not image.size
    ):
        return YoloError(
            "expected a uint8 array of (height, width, 3) or (height, width), found "
            f"{image.dtype} {image.shape}."
        )
    return np.array(np.atleast_3d(image)[:, :, :3], order="C")
