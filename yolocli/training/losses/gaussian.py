"""The loss of [Gaussian_yolo]: how unlikely each coordinate is, given its own uncertainty."""

import math

import torch
from torch import Tensor as Value

from yolocli.network.graph import Network
from yolocli.training.losses.anchored import AnchorLoss, Pairs
from yolocli.training.losses.base import passed_back

# Darknet's constants (delta_gaussian_yolo_box), and its default iou_normalizer.
_ADDED_SPREAD, _LEAST_LIKELIHOOD, _BOX_WEIGHT = 0.3, 1e-9, 0.75
_LEAST_SPREAD = 1e-4  # Below this, the slopes overflow.


class GaussianLoss(AnchorLoss):
    def __init__(self, network: Network, device: torch.device) -> None:
        super().__init__(network, device)
        self._grids, self._points = (
            torch.tensor(values.T, dtype=torch.float32, device=device)
            for values in (self._assign.grids, self._assign.points)
        )

    def _fit(self, pairs: Pairs) -> tuple[Value, Value]:
        found, wanted, logits, slot = pairs
        point, sizes = self._points[slot], wanted[2:] - wanted[:2]
        cells = self._grids[:, slot] * (
            torch.lerp(found[:2], found[2:], point) - torch.lerp(wanted[:2], wanted[2:], point)
        )
        ratios = (found[2:] - found[:2]).clamp(min=1e-9) / sizes
        error = passed_back(torch.cat([cells, ratios.log()]), logits[0::2], _BOX_WEIGHT)
        spread = passed_back(logits[1::2].sigmoid().clamp(min=_LEAST_SPREAD), logits[1::2])
        bell = (-0.5 * (error / spread) ** 2).exp()
        likelihood = bell / (math.sqrt(2 * math.pi) * (spread + _ADDED_SPREAD))
        losses = -(likelihood + _LEAST_LIKELIHOOD).log() * (2 - sizes.prod(0)) / 2
        # The uncertainty already lowers a poor box's score.
        return losses.sum(), torch.ones_like(point)
