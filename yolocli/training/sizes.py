"""The input size of each step: growing from a small one, and drawn at random as in YOLOv2."""

import random
from contextlib import suppress

import numpy as np

from yolocli.core.errors import YoloError
from yolocli.datasets.dataset import Dataset
from yolocli.datasets.tools.anchor_search import box_sizes
from yolocli.network.cfg import training_value
from yolocli.network.graph import Network
from yolocli.network.layers.detection import Detection
from yolocli.network.rewrite import network_of

_STRIDE = 32
_GROW_UNTIL = 0.75  # Of the run.
_SMALLEST_START, _SMALLEST_BOX = 160, 12  # In pixels.
_STEPS_PER_DRAW = 10
_USUAL_SPREAD, _WIDEST_SPREAD = 1.4, 2


class Sizes:
    def __init__(self, cfg: bytes, start: int | None, seed: int) -> None:
        """`start` is the longer side to grow from."""
        self.full = network_of(cfg)
        self._cfg, self._seed, self._longer = cfg, seed, max(self.full.size)
        self._networks: dict[int, Network | None] = {self._longer: self.full}
        below = range(_STRIDE, self._longer, _STRIDE)
        self._growth = [side for side in below if start and side >= start and self._network(side)]
        if start and start < self._longer and not self._growth:
            width, height = self.full.size
            raise YoloError(
                f"the network takes no size from {start} that is below its {width}x{height}.\n"
                "Lower --start-size, or leave it out."
            )
        spread = training_value(self.full.heads[-1][1].section, "random", 0)
        self._spread = _USUAL_SPREAD if spread == 1 else min(max(spread, 1), _WIDEST_SPREAD)

    @property
    def grows(self) -> bool:
        return bool(self._growth)

    def at(self, step: int, progress: float) -> Network:
        """Return the network for a step, which is at this share of the run."""
        stage = int(progress / _GROW_UNTIL * len(self._growth))
        usual = self._growth[stage] if stage < len(self._growth) else self._longer
        drawn = usual
        if self._spread > 1:
            dice = random.Random(f"{self._seed} {step // _STEPS_PER_DRAW}")
            drawn = _in_strides(usual * self._spread ** dice.uniform(-1, 1))
        return self._network(drawn) or self._network(usual) or self.full

    def _network(self, longer: int) -> Network | None:
        """Return the network with this longer side, unless its layers or weights forbid it."""
        # YOLOv1's weights fit a size near its own too, but belong to places in the picture.
        if longer not in self._networks and not isinstance(self.full.head, Detection):
            self._networks[longer] = None
            width, height = (_in_strides(side * longer / self._longer) for side in self.full.size)
            with suppress(YoloError):
                if (network := network_of(self._cfg, (width, height))).stored == self.full.stored:
                    self._networks[longer] = network
        return self._networks.get(longer)


def usual_start(cfg: bytes, dataset: Dataset) -> int | None:
    """Return half the longer side, or what more it takes for nine boxes in ten to stay visible."""
    network = network_of(cfg)
    small = np.quantile(box_sizes(dataset, network.size, network.letterbox).min(axis=1), 0.1)
    share = max(0.5, _SMALLEST_BOX / max(float(small), 1))
    start = max(round(share * max(network.size)), _SMALLEST_START)
    with suppress(YoloError):  # The network takes no such size.
        return start if Sizes(cfg, start, seed=0).grows else None
    return None


def _in_strides(side: float) -> int:
    return max(round(side / _STRIDE), 1) * _STRIDE
