"""The schedule: each step's learning rate, input size and augmentation."""

import math
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from yolocli.core.errors import YoloError
from yolocli.core.observer import counted_through
from yolocli.core.parallel import ordered_map
from yolocli.datasets.dataset import LabeledImage
from yolocli.network.graph import Network
from yolocli.network.tensor import Floats, Stored
from yolocli.training.augment import Augmenter
from yolocli.training.learner import Hardware, Learner
from yolocli.training.loader import Batch, Loader, Request, whole_image
from yolocli.training.plan import frozen_layers
from yolocli.training.recipe import Recipe
from yolocli.training.sizes import Sizes

_WARM_UP = 0.03  # Of the run.
_LAST_RATE = 0.02  # Of the highest.
_JOIN_UNTIL = 0.85


class Diverged(YoloError):
    pass


@dataclass
class Stepper:
    sizes: Sizes
    learner: Learner
    loader: Loader
    recipe: Recipe
    device: str  # As `Detector` names it.
    rate: float = 0.0  # The last step's.

    @classmethod
    def of(
        cls,
        cfg: bytes,
        arrays: dict[Stored, Floats],
        train: Sequence[LabeledImage],
        valid: Sequence[LabeledImage],
        recipe: Recipe,
        hardware: Hardware,
    ) -> Stepper:
        """Get ready to train. Every image is read once, so that a bad one stops the run now."""
        sizes, (device, precision, threads) = Sizes(cfg, recipe.start_size, recipe.seed), hardware
        network = sizes.full
        learner = Learner(network, arrays, device, precision, frozen_layers(network, recipe))
        loader = Loader(list(train), Augmenter.of(network), recipe.seed, threads)
        loader.read_all()
        shapes = ordered_map(lambda image: whole_image(image).shape, valid, threads)
        list(counted_through(shapes, len(valid)))
        return cls(sizes, learner, loader, recipe, str(device))

    def __post_init__(self) -> None:
        self._ahead: dict[Request, Future[Batch]] = {}
        self._fetcher = ThreadPoolExecutor(1)

    @property
    def network(self) -> Network:
        return self.sizes.full

    @property
    def seen(self) -> int:
        """The images trained on so far."""
        return self.learner.steps * self.recipe.batch

    def step(self, progress: float) -> float:
        """Take a step, at this share of the run. Return the loss."""
        number = self.learner.steps
        warmth = min((number + 1) / 20, max(progress / _WARM_UP, (number + 1) / 500), 1)
        decay = _LAST_RATE + (1 - _LAST_RATE) * (1 + math.cos(math.pi * progress)) / 2
        self.rate = self.recipe.learning_rate * warmth * decay
        network = self.sizes.at(number, progress)
        if network is not self.learner.network:
            self.learner.follow(network)
        request = self._request(number, progress)
        ahead = self._ahead.get(request)
        batch = ahead.result() if ahead else self.loader.batch(request)
        # On a CPU, loading alongside would only stall the step's own threads.
        if self.device != "cpu":
            request = self._request(number + 1, progress)
            self._ahead = {request: self._fetcher.submit(self.loader.batch, request)}
        loss = self.learner.step(batch, self.rate)
        if not math.isfinite(loss):
            raise self._diverged()
        return loss

    def weights(self) -> dict[Stored, Floats]:
        """Return the running average, which is what gets saved."""
        if not self.learner.is_sound():
            raise self._diverged()
        return self.learner.averaged()

    def _request(self, step: int, progress: float) -> Request:
        size = self.sizes.at(step, progress).size
        return Request(step, self.recipe.batch, size, joined=progress < _JOIN_UNTIL)

    def _diverged(self) -> Diverged:
        return Diverged(f"the loss stopped being a number at step {self.learner.steps + 1}.")
