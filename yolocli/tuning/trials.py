"""Trying ways to run a model, beside fp32."""

from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from yolocli.compiler.calibration import calibrate
from yolocli.compiler.compiled import DarknetGraph
from yolocli.compiler.reduction import FULL, Reduction, reductions, trunk
from yolocli.core.boxes import Array
from yolocli.core.errors import YoloError
from yolocli.core.observer import counting
from yolocli.engines.choice import Request, Way
from yolocli.engines.protocol import Engine
from yolocli.media.images import Pixels, size_of
from yolocli.media.resize import Placement
from yolocli.models.model import Model
from yolocli.tuning.agreement import ENOUGH_IMAGES, WORTHWHILE, Answer, Reference
from yolocli.tuning.likeness import Scenery, look_of
from yolocli.tuning.memory import Findings, Trial
from yolocli.tuning.sample import Picture, Sample, pattern

_USEFUL_IMAGES = 64  # Half set the ranges of int8, and the other half check it.
_FEW_IMAGES = 8  # Other precisions hardly depend on the images.
_RAREST = 1 / 8  # If fewer images have objects, the search for them ends.


@dataclass(frozen=True)
class Trials:
    model: Model
    request: Request
    home: Way  # In fp32.
    engine: Engine  # That way's.
    rivals: Sequence[Way]  # Their reductions name only a precision.

    def on_few(self, sample: Sample) -> Findings:
        """Try all but int8. The pattern is there so that dull pictures cannot hide an overflow."""
        shown = [pattern(self.model.description.size), *sample.showing_something(_FEW_IMAGES)]
        answers = list(self._reference.answers(map(self._kept, shown)))
        return self._run([way for way in self.rivals if way.precision != "int8"], answers, answers)

    def on_objects(self, sample: Sample) -> Findings | None:
        """Try them all, unless too few pictures have objects to judge int8 by."""
        looks: deque[Array] = deque()

        def noted(pixels: Pixels) -> Picture:
            looks.append(look_of(pixels))
            return self._kept(pixels)

        useful, vouching, idle = list[Answer](), list[Array](), list[Array]()
        answers = self._reference.answers(map(noted, sample.showing_something()))
        with closing(answers), counting("image", lambda: _USEFUL_IMAGES) as progress:
            for seen, answer in enumerate(answers, 1):
                (vouching if answer.boxes else idle).append(looks.popleft())
                if answer.boxes:
                    useful.append(answer)
                    progress.advance()
                if len(useful) == _USEFUL_IMAGES or len(useful) + 2 <= seen * _RAREST:
                    break
        boxes = sum(answer.boxes for answer in useful[1::2])
        if len(useful) < ENOUGH_IMAGES or boxes < self.model.description.enough_boxes:
            return None
        # int8 always looks good on the pictures that it was calibrated on, so others check it.
        findings = self._run(self.rivals, useful[::2], useful[1::2])
        return replace(findings, scenery=Scenery.of(vouching, idle))

    def on_all(self, sample: Sample) -> Findings:
        """Try them all on the little that there is, which proves nothing about other images."""
        shown = list(map(self._kept, sample.showing_something()))
        answers = list(self._reference.answers(shown or [partial(pattern, (64, 64))]))
        return self._run(self.rivals, answers, answers)

    @property
    def _reference(self) -> Reference:
        return Reference(self.engine, self.model.description)

    def _run(self, ways: Iterable[Way], fitting: list[Answer], checking: list[Answer]) -> Findings:
        reference, pixels, request = self._reference, checking[0].picture(), self.request
        may_decline = request.precision in ("fast", "fp32")
        passed = [Trial(self.home, 1, 1)] if may_decline else []
        ranges = None
        for way in ways:
            if ranges is None and way.precision in ("int8", "fp16"):
                ranges = self._ranges(fitting)
            for reduction in self._reductions(way.precision, ranges):
                tried = replace(way, reduction=reduction)
                engine = tried.open(self.model.passing(), request.threads, request.batch)
                speed_up = reference.speed_up(engine, pixels)
                quickest = max((trial.speed_up for trial in passed), default=0)
                if speed_up < max(quickest, WORTHWHILE * may_decline):
                    break  # With more layers in float, it would be slower still.
                agreement = reference.agreement(engine, checking)
                if agreement.is_enough(way.precision):
                    passed.append(Trial(tried, speed_up, agreement.share))
                    break
        if not passed:
            problem = f"in {request.precision}, it agrees too little with fp32."
            raise YoloError(problem, self.model.path)
        return Findings(passed, reference.seconds(pixels))

    def _reductions(self, precision: str, ranges: Array | None) -> Iterable[Reduction]:
        graph = self.model.graph
        if isinstance(graph, DarknetGraph):
            return reductions(graph.network, precision, ranges)
        return [FULL]

    def _ranges(self, answers: list[Answer]) -> Array:
        graph, feed = self.model.graph, self.model.description.feed
        assert isinstance(graph, DarknetGraph)
        pictures, tensors = [answer.picture for answer in answers], trunk(graph.network)
        return calibrate(
            graph.network, graph.weights, feed, tensors, pictures, self.request.threads
        )

    def _kept(self, pixels: Pixels) -> Picture:
        """Hold a picture in memory, at no more than the size that the network sees."""
        inner = self.model.description.placement(size_of(pixels)).inner
        if pixels.shape[0] * pixels.shape[1] > inner[0] * inner[1]:
            pixels = Placement(inner, inner).fill_bytes(pixels)
        return partial(np.asarray, pixels)
