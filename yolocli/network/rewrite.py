"""Fitting a cfg's heads to other classes and anchors."""

import tempfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from yolocli.core.errors import YoloError
from yolocli.network.cfg import read_sections
from yolocli.network.edits import Edits
from yolocli.network.graph import Network, read_network
from yolocli.network.layers.detection import Detection
from yolocli.network.layers.region import Region
from yolocli.network.layers.yolo import Anchored

Pairs = Sequence[Sequence[float]]


def anchor_setup(network: Network) -> tuple[Pairs, tuple[int, int], int]:
    """Return the cfg's anchors, the whole input in their units, and the decimals to keep."""
    head, node = network.head, network.heads[-1][1]
    if not isinstance(head, Anchored | Region):
        raise YoloError("YOLOv1's [detection] head has no anchors.", network.path)
    pairs = list(zip(head.anchors[::2], head.anchors[1::2], strict=False))
    if isinstance(head, Region):
        return pairs[: head.num], (node.input.shape[2], node.input.shape[1]), 4
    return pairs, network.size, 0


def anchors_in_use(network: Network) -> Pairs:
    """Return the cfg's anchors, without any that no mask names, such as yolov4-tiny's first."""
    pairs = anchor_setup(network)[0]
    used = {slot for mask in _masks(network) for slot in mask}
    return [pair for index, pair in enumerate(pairs) if index in used or not used]


def anchor_count(network: Network) -> int:
    """Return how many anchors to fit so that every one is used, and no head changes its size."""
    listed = len(anchor_setup(network)[0])
    return listed if len(anchors_in_use(network)) == listed else sum(map(len, _masks(network)))


def masks_for(network: Network, count: int) -> list[list[int]]:
    """Return each [yolo] head's mask for `count` anchors: its own, if those use them all."""
    own = _masks(network)
    if not own or {slot for mask in own for slot in mask} == set(range(count)):
        return own
    if count < len(own):
        raise YoloError(f"its {len(own)} heads need at least as many anchors.", network.path)
    rows = [node.input.shape[1] for head, node in network.heads if isinstance(head, Anchored)]
    finest_first = sorted(range(len(own)), key=lambda index: -rows[index])
    shares = share_out(count, len(own))
    if count == sum(map(len, own)):
        numbers = iter(range(count))
        shares = [list(islice(numbers, len(own[index]))) for index in finest_first]
    return [shares[finest_first.index(index)] for index in range(len(own))]


def _masks(network: Network) -> list[list[int]]:
    return [list(head.slots) for head, _ in network.heads if isinstance(head, Anchored)]


def share_out(count: int, heads: int) -> list[list[int]]:
    return [list(range(n * count // heads, (n + 1) * count // heads)) for n in range(heads)]


def format_anchors(anchors: Pairs) -> str:
    return ", ".join(f"{w:g},{h:g}" for w, h in anchors)


def rewrite_cfg(
    network: Network, classes: int, anchors: Pairs | None, edits: Edits | None = None
) -> bytes:
    """Return the cfg with its heads fitted to `classes` and `anchors`, at the network's size.

    `edits` are other changes to make.
    """
    edits = edits or Edits(network)
    edits.set(read_sections(network.path)[0], width=network.net.width, height=network.net.height)
    masks = iter(masks_for(network, len(anchors)) if anchors else [])
    for head, node in network.heads:
        before = node.earlier(-1, "the input")
        if not before.stored:
            raise node.error("does not follow a layer with weights, so it cannot be resized.")
        edits.set(node.section, classes=classes)
        if classes != head.classes:  # Darknet stops on a list of the old length.
            edits.disable(node.section, "counters_per_class")
        if isinstance(head, Detection):
            edits.set(before.section, output=head.side**2 * (classes + 5 * head.num))
            continue
        slots = head.outputs_per_class
        entries = node.input.shape[0] // slots - head.classes
        if anchors:
            edits.set(node.section, anchors=format_anchors(anchors), num=len(anchors))
            slots = len(anchors)
            if isinstance(head, Anchored):
                mask = next(masks)
                slots = len(mask)
                if mask != list(head.mask or range(len(anchors))):
                    edits.set(node.section, mask=",".join(map(str, mask)))
        edits.set(before.section, filters=slots * (classes + entries))
    return edits.result()


def network_of(cfg: bytes, size: tuple[int, int] | None = None) -> Network:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fitted.cfg")
        path.write_bytes(cfg)
        return read_network(path, size, quiet=True)


def with_classes(network: Network, classes: int) -> Network:
    return network_of(rewrite_cfg(network, classes, None))
