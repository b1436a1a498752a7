"""The loss of heads with anchors: CIoU for boxes, and cross-entropy for objectness and classes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor as Value
from torch.nn import functional

from yolocli.core.boxes import Array
from yolocli.network.graph import Network
from yolocli.network.layers.base import Node
from yolocli.network.layers.head import by_entry
from yolocli.network.layers.region import Region
from yolocli.network.tensor import Tensor, concat
from yolocli.training.losses.base import corners, iou
from yolocli.training.losses.targets import Assigner

_BOX_WEIGHT = 5
# Prediction-label pairs compared at once, so that crowded images cannot exhaust the memory.
_PAIRS_AT_ONCE = 2**22


class Pairs(NamedTuple):
    """Each has a column for each prediction that should find a label."""

    found: Value  # x1, y1, x2, y2.
    wanted: Value
    logits: Value  # Those of the box.
    slot: Value  # Its anchor, in the assigner's order.


class AnchorLoss:
    def __init__(self, network: Network, device: torch.device) -> None:
        self.logits = [_logits(node) for _, node in network.heads]
        boxes = [head.decode(node.input, network.size)[:4] for head, node in network.heads]
        entries = [
            by_entry(x, head.outputs_per_class)
            for x, (head, _) in zip(self.logits, network.heads, strict=True)
        ]
        self.outputs = [concat(boxes, axis=1), concat(entries, axis=1)]
        self._objectness = entries[0].shape[0] - network.head.classes - 1  # Its row.
        self._softmax = isinstance(network.head, Region) and network.head.softmax
        self._assign, self._device = Assigner(network), device
        self._ignore_above = torch.tensor(self._assign.ignore_above, device=device)

    def __call__(self, outputs: Sequence[Value], labels: Sequence[Array]) -> Value:
        image, prediction, slot, class_id, wanted, everything = (
            torch.from_numpy(array).to(self._device) for array in self._assign(labels)
        )
        (cxcywh, logits), row = outputs, self._objectness
        chosen = logits[image, :, prediction]
        found = corners(cxcywh[image, :, prediction].T)
        boxes, merit = self._fit(Pairs(found, wanted.T, chosen.T[:row], slot))

        with torch.no_grad():
            overlap = _best_overlap(corners(cxcywh.transpose(0, 1)), everything)
            weight = (overlap <= self._ignore_above).float()
            weight[image, prediction] = 1
            truth, place = torch.zeros_like(weight), image * weight.shape[1] + prediction
            truth.view(-1).scatter_reduce_(0, place, merit, "amax")
        objectness = functional.binary_cross_entropy_with_logits(
            logits[:, row], truth, weight, reduction="sum"
        )
        classes = self._classes(chosen[:, row + 1 :], class_id, place)
        return (boxes + objectness + classes) / len(labels)

    def _fit(self, pairs: Pairs) -> tuple[Value, Value]:
        """Return the loss of the boxes, and the objectness that each should have."""
        overlap, penalty = _complete_iou(pairs.found, pairs.wanted)
        # A better box should score higher, so that NMS keeps it.
        return _BOX_WEIGHT * (1 - overlap + penalty).sum(), overlap

    def _classes(self, logits: Value, class_id: Value, place: Value) -> Value:
        if self._softmax:
            return functional.cross_entropy(logits, class_id, reduction="sum")
        # Two labels in one place keep both their classes.
        _, shared = torch.unique(place, return_inverse=True)
        present = torch.zeros_like(logits)
        present[shared, class_id] = 1
        return functional.binary_cross_entropy_with_logits(logits, present[shared], reduction="sum")


def _logits(node: Node) -> Tensor:
    squashed = getattr(node.layer, "new_coords", False)
    logits = node.input.inputs[0] if squashed else node.input
    if logits.op != "conv" or (squashed and node.input.attrs.get("function") != "sigmoid"):
        needed = "logistic" if squashed else "linear"
        raise node.error(f"can be trained only right after a {needed} convolution.")
    return logits


def _best_overlap(boxes: Value, labels: Value) -> Value:
    """For (4, images, predictions) boxes, return each one's best IoU with its image's labels."""
    at_once = max(_PAIRS_AT_ONCE // boxes[0].numel(), 1)
    parts = torch.split(labels.permute(2, 0, 1)[..., None], at_once, dim=2)
    return torch.stack([iou(boxes[:, :, None], part).amax(1) for part in parts]).amax(0)


def _complete_iou(a: Value, b: Value) -> tuple[Value, Value]:
    """Return the IoU, and what CIoU takes off it for distance and for shape."""
    overlap = iou(a, b)
    enclosing = torch.maximum(a[2:], b[2:]) - torch.minimum(a[:2], b[:2])
    apart = (a[:2] + a[2:] - b[:2] - b[2:]) / 2
    angles = [torch.atan2(box[2] - box[0] + 1e-6, box[3] - box[1] + 1e-6) for box in (a, b)]
    shape = (2 / math.pi * (angles[0] - angles[1])) ** 2
    share = (shape / (1 - overlap + shape + 1e-6)).detach()
    return overlap, apart.square().sum(0) / (enclosing.square().sum(0) + 1e-12) + share * shape
