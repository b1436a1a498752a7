"""Mistakes planted in good labels."""

import random
from collections.abc import Sequence

from yolocli import Label, LabeledImage

KINDS = ("wrong_class", "missing", "loose", "spurious")


def plant(
    kind: str,
    image: LabeledImage,
    everything: Sequence[LabeledImage],
    classes: int,
    chance: random.Random,
) -> Label:
    """Make one mistake in an image's labels, and return the label that it concerns."""
    assert image.size
    plain = [n for n, label in enumerate(image.labels) if not label.difficult]
    number = chance.randrange(len(image.labels)) if kind == "wrong_class" else chance.choice(plain)
    label, (width, height) = image.labels[number], image.size
    if kind == "missing":
        return image.labels.pop(number)
    if kind == "wrong_class":
        label = label._replace(class_id=(label.class_id + chance.randrange(1, classes)) % classes)
    elif kind == "loose":  # Each edge moves by a fifth to a third of the box, in or out.
        sides = (label.x2 - label.x1, label.y2 - label.y1) * 2
        x1, y1, x2, y2 = (
            min(max(edge + side * chance.choice((-1, 1)) * chance.uniform(0.2, 0.33), 0), limit)
            for edge, side, limit in zip(label[1:5], sides, (width, height) * 2, strict=True)
        )
        label = label.moved(x1, y1, x2, y2)
    else:  # A label of another image, at the same place.
        other = chance.choice(
            [i for i in chance.sample(everything, 5) if i.labels and i is not image]
        )
        assert other.size
        label, x, y = chance.choice(other.labels), width / other.size[0], height / other.size[1]
        label = Label(label.class_id, label.x1 * x, label.y1 * y, label.x2 * x, label.y2 * y)
        image.labels.append(label)
        return label
    image.labels[number] = label
    return label
