"""The settings that Darknet itself needs to train a cfg, after AlexeyAB's recipe."""

from yolocli.network.cfg import Section, training_value
from yolocli.network.edits import Edits
from yolocli.network.graph import Network
from yolocli.network.layers.head import Head
from yolocli.network.layers.region import Region
from yolocli.network.layers.yolo import Anchored

_USUAL = {
    "learning_rate": 0.001,
    "burn_in": 1000,
    "momentum": 0.9,
    "decay": 0.0005,
    "saturation": 1.5,
    "exposure": 1.5,
    "hue": 0.1,
}
_PUBLISHED_LENGTH = 500_000  # The schedules for all of COCO are at least this long.


def training_edits(network: Network, classes: int, images: int) -> Edits:
    """Set the length of the run for a dataset, and add whatever else the cfg lacks.

    A cfg that somebody has already set up for this many classes keeps its `[net]` as it is.
    """
    edits, net = Edits(network), network.net_section
    batch, parts, length = (
        training_value(net, key, 0) for key in ("batch", "subdivisions", "max_batches")
    )
    is_set_up = batch > 1 and classes == network.head.classes and 0 < length < _PUBLISHED_LENGTH
    if not is_set_up:
        if min(batch, parts) <= 1:  # As for testing, or for a GPU with more memory than most.
            edits.set(net, batch=64, subdivisions=16)
        length = max(2000 * classes, images, 6000)
        steps = f"{length * 8 // 10},{length * 9 // 10}"
        edits.set(net, max_batches=length, policy="steps", steps=steps, scales=".1,.1")
        edits.set(net, **{key: value for key, value in _USUAL.items() if not _has(net, key)})
    for head, node in network.heads:
        # Every cfg that was made for training has this key, and has then chosen its own loss.
        if not _has(node.section, "jitter"):
            edits.set(
                node.section, **{k: v for k, v in _loss(head).items() if not _has(node.section, k)}
            )
    return edits


def _loss(head: Head) -> dict[str, object]:
    """Return the settings that the published cfgs have for this generation of head."""
    if isinstance(head, Region):
        return {"jitter": 0.3, "bias_match": 1, "rescore": 1, "object_scale": 5, "thresh": 0.6}
    common: dict[str, object] = {"jitter": 0.3, "ignore_thresh": 0.7, "truth_thresh": 1}
    if not isinstance(head, Anchored) or head.scale_x_y == 1:
        return common
    return common | {
        "iou_loss": "ciou",
        "iou_normalizer": 0.07,
        "iou_thresh": 0.213,
        "max_delta": 5,
    }


def _has(section: Section, key: str) -> bool:
    return section.locate(key) != section.where
