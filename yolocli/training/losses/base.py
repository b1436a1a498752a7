"""What every loss offers, and the arithmetic that they share."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor as Value

from yolocli.core.boxes import Array
from yolocli.network.tensor import Tensor


class Loss(Protocol):
    outputs: list[Tensor]  # What `__call__` needs from the network.
    logits: list[Tensor]  # Each head's input, before any sigmoid.

    def __call__(self, outputs: Sequence[Value], labels: Sequence[Array]) -> Value:
        """Return the mean over the images. Each has rows of class, x1, y1, x2, y2, in fractions."""


def iou(a: Value, b: Value) -> Value:
    """The first axis of each is x1, y1, x2, y2."""
    sides = (torch.minimum(a[2:], b[2:]) - torch.maximum(a[:2], b[:2])).clamp(min=0)
    shared = sides[0] * sides[1]
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared + 1e-12)


def corners(cxcywh: Value) -> Value:
    """The first axis is that of the coordinates."""
    return torch.cat([cxcywh[:2] - cxcywh[2:] / 2, cxcywh[:2] + cxcywh[2:] / 2])


def passed_back(value: Value, logit: Value, weight: float = 1) -> Value:
    """Return `value`, whose gradient goes straight to `logit`.

    Darknet's heads write their gradients by hand, and leave out the slope of their activations.
    """
    return value.detach() + weight * (logit - logit.detach())
