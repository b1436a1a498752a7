"""What a detector and a classifier share: a model, and the choice of an engine to run it on."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from copy import copy
from os import PathLike
from typing import Literal, Self, cast

import numpy as np

from yolocli.core.cores import usable_cores
from yolocli.core.errors import StrPath, UsageError, YoloError, counted
from yolocli.engines.choice import Request, Way, open_plain
from yolocli.engines.protocol import Engine
from yolocli.engines.spreading import Crowded
from yolocli.media.inputs import Input, Snapshot, is_one, snapshot
from yolocli.models.locate import Names
from yolocli.models.model import Model
from yolocli.tuning.sample import Sample, given_sample, sample_of

type Precision = Literal["fp32", "bf16", "fp16", "int8", "fast"]
type EngineName = Literal["auto", "onnxruntime", "openvino", "torch"]


class Runner:
    # Setting any other attribute is then an error, where it would silently change nothing.
    __slots__ = (
        "__weakref__",
        "_calibration",
        "_choosing",
        "_engine",
        "_model",
        "_request",
        "_way",
    )
    _model: Model
    _way: Way | None

    def __init__(
        self,
        precision: Precision,
        calibration: StrPath | Iterable[StrPath],
        engine: EngineName | Way | None,
        device: str,
        threads: int | None,
        batch: int,
    ) -> None:
        """Check these before a model is opened, which can take a download. Then call `_start`."""
        if batch < 1 or (threads is not None and threads < 1):
            raise YoloError("threads and batch must be at least 1.")
        self._way, named = (engine, engine.engine) if isinstance(engine, Way) else (None, engine)
        self._request = Request(precision, named, device, threads or usable_cores(), batch)
        self._calibration = given_sample(calibration)
        if self._calibration and precision in ("fp32", "bf16"):
            raise UsageError("--calibration is for --precision fast, int8 or fp16.")
        self._choosing = threading.Lock()

    def __repr__(self) -> str:
        classes = counted(len(self.names), "class")
        return f"<{type(self).__name__} of {self._model.path.name}: {classes}, on {self.device}>"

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
        """What runs the model, such as `onnxruntime` or `openvino`."""
        return (self._way or self._request).engine or "auto"

    @property
    def precision(self) -> str:
        """The precision in use, such as `fp32` or `int8`.

        If there is a choice to make, this, `engine` and `device` stay as they were asked for until
        the first images have decided it.
        """
        if self._way:
            return self._model.reduced(self._way.reduction).description.precision
        return self._request.precision

    @property
    def way(self) -> Way | None:
        """How the model runs. As another one's `engine`, it makes that one run alike."""
        return self._way

    def for_job(self, sample: Callable[[], Sample], begun_in: str | None = None) -> Self:
        if self._way:
            return self
        twin = copy(self)
        twin._settle(sample(), begun_in)
        return twin

    def in_a_crowd(self) -> tuple[Self, int]:
        """Return a twin for single images from many threads, and how many keep its device busy."""
        self._settle(Sample())
        twin = copy(self)
        twin._use(Crowded(self._engine))
        return twin, self._engine.workers

    def _start(self) -> None:
        """Open the engine, unless it takes images to choose one."""
        request = self._request = self._request.suited_to(self._model)
        if self._way:
            self._use(self._way.open(self._model, request.threads, request.batch))
        elif request.is_plain:
            self._way, engine = open_plain(self._model, request)
            self._use(engine)

    def _settle(self, sample: Sample, begun_in: str | None = None) -> None:
        """Choose the way to run, unless that has been done."""
        with self._choosing:
            if not self._way:
                from yolocli.tuning.choice import choose

                given = self._calibration and self._as_seen(self._calibration)
                way, engine = choose(
                    self._model, self._request, self._as_seen(sample), given, begun_in
                )
                self._use(engine)
                self._way = way

    def _use(self, engine: Engine) -> None:
        self._engine = engine

    def _as_seen(self, sample: Sample) -> Sample:
        """Return the pictures that the network would get for these images."""
        return sample

    def _stream[R](
        self,
        images: Input | Iterable[Input],
        run: Callable[[Iterator[Snapshot]], Generator[R | YoloError]],
        on_error: Callable[[YoloError], object] | None,
    ) -> Iterator[R]:
        many = cast(Iterable[Input], [images] if is_one(images) else images)
        if not self._way:  # An iterator may be live, so it is not read ahead.
            ahead = many if isinstance(many, Sequence | np.ndarray) else ()
            self._settle(sample_of(cast(Sequence[Input], ahead)))
        with closing(run(map(snapshot, many))) as outcomes:
            for outcome in outcomes:
                if not isinstance(outcome, YoloError):
                    yield outcome
                elif on_error:
                    on_error(outcome)
                else:
                    raise outcome


def listed(names: StrPath | Iterable[str] | None) -> Names | None:
    return names if names is None or isinstance(names, str | PathLike) else tuple(names)
