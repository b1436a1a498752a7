"""Where training starts: the cfg fitted to a dataset, and the weights that still apply."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from yolocli.core.boxes import Array
from yolocli.core.errors import YoloError, warn
from yolocli.datasets.dataset import Dataset
from yolocli.datasets.tools.anchor_search import box_sizes, search_anchors
from yolocli.metrics.classes import name_key
from yolocli.network import rewrite
from yolocli.network.graph import Network
from yolocli.network.layers.detection import Detection
from yolocli.network.layers.head import Head
from yolocli.network.tensor import Floats, Stored
from yolocli.network.weights import Weights

_BOXES_PER_ANCHOR = 10
_OBJECT_PRIOR = 0.005


def fitted_cfg(network: Network, dataset: Dataset, keep_anchors: bool, seed: int) -> bytes:
    """Return the cfg with the dataset's classes and, if it has boxes enough, its own anchors."""
    keep_anchors |= isinstance(network.head, Detection)  # It has none.
    anchors = None if keep_anchors else _fitted_anchors(network, dataset, seed)
    return rewrite.rewrite_cfg(network, len(dataset.names), anchors)


def _fitted_anchors(network: Network, dataset: Dataset, seed: int) -> rewrite.Pairs | None:
    (_, unit, decimals), count = rewrite.anchor_setup(network), rewrite.anchor_count(network)
    sizes = box_sizes(dataset, network.size, network.letterbox) * np.divide(unit, network.size)
    if len(sizes) >= _BOXES_PER_ANCHOR * count:
        with suppress(YoloError):  # The boxes have too few different sizes.
            return list(search_anchors(sizes, count, seed, decimals).sizes.tolist())
    warn("there are too few different boxes to fit anchors to, so the cfg's are kept.")
    return None


def initial_arrays(
    network: Network,
    names: Sequence[str],
    weights: Weights | None,
    old_names: Sequence[str],
    seed: int,
) -> dict[Stored, Floats]:
    """Take what `weights` has for each layer, and draw the rest.

    A head keeps what it knows of boxes, of objectness, and of the classes that have the same name.
    """
    random = np.random.default_rng(seed)
    heads = {node.index - 1: head for head, node in network.heads}
    old = {array[:2]: array for array in weights.present} if weights else {}
    known = {name_key(name): number for number, name in enumerate(old_names)}
    keys = list(map(name_key, names))

    arrays = {}
    for array in network.stored:
        source, head = old.get(array[:2]), heads.get(array.layer)
        if head is None:
            arrays[array] = weights[source] if weights and source else _drawn(array, random)
            continue
        values = _drawn(array, random, gain=0.1)
        rows = _Rows.of(head, len(values), len(names))
        if array.role == "bias":
            _set_priors(values, rows, head)
        if weights and source:
            learnt = weights[source]
            classes = len(names) + (len(learnt) - len(values)) // head.outputs_per_class
            old_rows = _Rows.of(head, len(learnt), classes)
            values[rows.boxes] = learnt[old_rows.boxes]
            for number, key in enumerate(keys):
                if known.get(key, classes) < classes:
                    values[rows.classes[:, number]] = learnt[old_rows.classes[:, known[key]]]
        arrays[array] = values
    return arrays


class _Rows(NamedTuple):
    """Which outputs of the layer before a head are for what."""

    boxes: Array  # (boxes, entries), with objectness last.
    classes: Array  # (slots or cells, classes).

    @classmethod
    def of(cls, head: Head, outputs: int, classes: int) -> _Rows:
        rows, slots = np.arange(outputs), head.outputs_per_class
        if isinstance(head, Detection):
            own, confidence, boxes = head.parts(rows)
            return cls(np.column_stack([boxes.reshape(-1, 4), confidence.ravel()]), own)
        return cls(*np.split(rows.reshape(slots, -1), [-classes], axis=1))


def _set_priors(bias: Floats, rows: _Rows, head: Head) -> None:
    classes = rows.classes.shape[1]
    if isinstance(head, Detection):  # Its outputs are no logits.
        bias[rows.boxes[:, :4]], bias[rows.classes] = 0.5, 1 / classes
    else:
        bias[rows.boxes[:, -1]] = math.log(_OBJECT_PRIOR)
        bias[rows.classes] = -math.log(max(classes - 1, 0.1))


def _drawn(array: Stored, random: np.random.Generator, gain: float = 1) -> Floats:
    if array.role != "kernel" or len(array.shape) == 2:  # The latter are a shortcut's factors.
        return np.full(array.shape, array.role not in ("bias", "mean"), np.float32)
    bound = gain * math.sqrt(3 / inputs_of(array))
    return random.uniform(-bound, bound, array.shape).astype(np.float32)


def inputs_of(array: Stored) -> int:
    """Return how many values each output of a kernel adds up. A [local] layer's has three axes."""
    return array.shape[-1] if len(array.shape) == 3 else array.size // array.shape[0]
