"""The loss of YOLOv1's [detection] head: squared errors, with one label to a cell."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor as Value

from yolocli.core.boxes import Array
from yolocli.network.cfg import training_value
from yolocli.network.graph import Network
from yolocli.network.layers.detection import Detection
from yolocli.training.losses.base import corners, iou, passed_back
from yolocli.training.losses.targets import NEUTRAL

# The paper's values, for a cfg that gives none.
_KEYS = {"coord_scale": 5, "object_scale": 1, "noobject_scale": 0.5, "class_scale": 1, "rescore": 1}


class DetectionLoss:
    """This is half the paper's sum, so that its slopes are Darknet's."""

    def __init__(self, network: Network, device: torch.device) -> None:
        head, node = network.heads[0]
        assert isinstance(head, Detection)
        self._head, self._device = head, device
        self._keys = {key: training_value(node.section, key, usual) for key, usual in _KEYS.items()}
        self.logits, self.outputs = [node.input], list(head.parts(node.input))

    def __call__(self, outputs: Sequence[Value], labels: Sequence[Array]) -> Value:
        head, keys = self._head, self._keys
        image, cell, class_id, label, is_neutral = (
            torch.from_numpy(array).to(self._device) for array in _by_cell(labels, head.side)
        )
        all_classes, confidence, all_boxes = (output.float() for output in outputs)
        classes, boxes = all_classes[image, cell], all_boxes[image, cell]
        if head.softmax:
            classes = passed_back(classes.softmax(1), classes)
        wanted_classes = torch.zeros_like(classes).scatter_(1, class_id[:, None], 1)
        wanted_box = torch.cat([label[:, :2], label[:, 2:].sqrt()], 1) if head.sqrt else label

        with torch.no_grad():
            overlap, best = self._responsible(boxes, label)
            wanted, weight = torch.zeros_like(confidence), torch.ones_like(confidence)
            weight *= keys["noobject_scale"] * ~is_neutral[..., None]
            weight[image, cell, best] = keys["object_scale"]
            wanted[image, cell, best] = overlap if keys["rescore"] else 1
        box = boxes[torch.arange(len(best), device=self._device), best]
        total: Value = (
            keys["coord_scale"] * (box - wanted_box).square().sum()
            + (weight * (confidence - wanted).square()).sum()
            + keys["class_scale"] * (classes - wanted_classes).square().sum()
        )
        return total / 2 / len(labels)

    def _responsible(self, boxes: Value, label: Value) -> tuple[Value, Value]:
        """Return each label's best IoU in its cell, and that box, or else the nearest one."""
        found, wanted, side = boxes.permute(2, 0, 1), label.T[..., None], self._head.side
        found = torch.cat([found[:2] / side, found[2:] ** (2 if self._head.sqrt else 1)])
        wanted = torch.cat([wanted[:2] / side, wanted[2:]])
        overlap, best = iou(corners(found), corners(wanted)).nan_to_num().max(1)
        return overlap, torch.where(overlap > 0, best, (found - wanted).square().sum(0).argmin(1))


def _by_cell(labels: Sequence[Array], side: int) -> tuple[Array, Array, Array, Array, Array]:
    """Return the image, cell, class and box of each cell's first label, and the neutral cells.

    A box is its centre within the cell, and its size in fractions of the input.
    """
    image = np.repeat(np.arange(len(labels)), [len(rows) for rows in labels])
    rows = np.concatenate(labels)
    centres = (rows[:, 1:3] + rows[:, 3:]) / 2 * side
    own = np.minimum(centres.astype(np.intp), side - 1)
    cell, real = own[:, 1] * side + own[:, 0], rows[:, 0] != NEUTRAL
    boxes = np.hstack([centres - own, rows[:, 3:] - rows[:, 1:3]]).astype(np.float32)
    taught, place = np.flatnonzero(real), image * side**2 + cell
    _, unique = np.unique(place[taught], return_index=True)
    first = taught[unique]
    is_neutral = np.zeros((len(labels), side**2), bool)
    is_neutral[image[~real], cell[~real]] = True
    return image[first], cell[first], rows[first, 0].astype(np.int64), boxes[first], is_neutral
