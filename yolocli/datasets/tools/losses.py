"""What a dataset has that a label format cannot hold."""

from collections.abc import Callable

from yolocli.core.errors import counted
from yolocli.datasets.dataset import Dataset, Label
from yolocli.datasets.formats import label_format
from yolocli.datasets.formats.base import Feature, LabelFormat


def losses(dataset: Dataset, formats: list[str], target: LabelFormat) -> list[str]:
    """`formats` are those that the dataset was read from."""
    crowds = "marked difficult" if "difficult" in target.holds else "now ordinary boxes"
    features: list[tuple[Feature, str, Callable[[Label], object]]] = [
        ("score", "score", lambda box: box.score is not None),
        ("crowd", f"crowd flag ({crowds})", lambda box: box.crowd),
        ("difficult", "difficult flag (now ordinary boxes)", lambda box: box.difficult),
        (
            "pose",
            "truncated, occluded or pose",
            lambda box: box.truncated or box.occluded or box.pose,
        ),
        ("fractions", "fractions of a pixel (rounded)", _has_fractions),
    ]
    labels = [label for image in dataset.images for label in image.labels]
    lost = [
        f"{what}: {counted(len(boxes), 'box')}"
        for feature, what, has_it in features
        if feature not in target.holds and (boxes := list(filter(has_it, labels)))
    ]
    if dataset.coco_ids:
        lost.append("the image and category ids")
    if target.drops_background and (empty := sum(not i.labels for i in dataset.images)):
        lost.append(f"images with no boxes: {empty:,}")
    if any("sizes" in label_format(name).holds - target.holds for name in formats):
        lost.append("the image sizes")
    return lost


def _has_fractions(label: Label) -> bool:
    _, x1, y1, x2, y2 = label[:5]
    if not (x1 % 1 or y1 % 1 or x2 % 1 or y2 % 1):
        return False
    return (
        abs(x1 - round(x1)) + abs(y1 - round(y1)) + abs(x2 - round(x2)) + abs(y2 - round(y2)) > 0.04
    )
