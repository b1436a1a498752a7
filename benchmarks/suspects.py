"""Count how many planted mistakes `check --model` puts first, or fit its weights to some."""

import argparse
import random
import warnings
from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path

import numpy as np
import xxhash
from harness import print_header, print_row
from planted import KINDS, plant

from yolocli import Dataset, Detector, Label, LabeledImage, read_dataset
from yolocli.core.boxes import Boxes, iou
from yolocli.media.images import Pixels, read_image
from yolocli.metrics import suspects
from yolocli.metrics.classes import match_classes
from yolocli.metrics.suspects import Doubt

PLANTED = 20
SHARE = 0.08  # Of images with a mistake of one kind, as the weights are to expect.


class Judge:
    """Remembers what the model saw, since most of each seed's pictures are the same."""

    def __init__(self, model: str | None, dataset: Dataset) -> None:
        self._detector = Detector(model, threshold=suspects.THRESHOLD)
        self._numbers = np.array(match_classes(self._detector.names, dataset))
        self._detector.classes = np.flatnonzero(self._numbers >= 0).tolist()
        self._seen: dict[int, Boxes] = {}

    def __call__(self, images: list[LabeledImage]) -> Iterator[tuple[LabeledImage, list[Doubt]]]:
        def judge(
            image: LabeledImage, find: Callable[[Pixels], Boxes]
        ) -> tuple[LabeledImage, list[Doubt]]:
            def remembered(pixels: Pixels) -> Boxes:
                if (key := xxhash.xxh3_64_intdigest(pixels.tobytes())) not in self._seen:
                    found = find(pixels)
                    self._seen[key] = Boxes(found.xyxy, self._numbers[found.class_id], found.score)
                return self._seen[key]

            return image, suspects.doubts(
                image, read_image(str(image.path)), remembered, self._numbers
            )

        return self._detector.map(judge, images)


def is_at(box: object, label: Label) -> bool:
    return bool(iou(np.reshape(np.array(box, float), (1, 4)), np.array([label[1:5]], float)) > 0.5)


def count(dataset: Dataset, judge: Judge, kind: str, seed: int) -> tuple[int, int, int]:
    """Return the mistakes in the first images of the list, of the list of that kind, and of all."""
    chance, images = random.Random(seed), deepcopy(dataset.images)
    chosen = chance.sample([i for i in images if not all(b.difficult for b in i.labels)], PLANTED)
    mistakes = {i.path: plant(kind, i, dataset.images, len(dataset.names), chance) for i in chosen}
    listed = suspects.ranked(dataset, judge(images))
    found = {s.path for s in listed if s.path in mistakes and is_at(s.box, mistakes[s.path])}
    mixed, alone = (
        len(
            found.intersection(
                [*dict.fromkeys(s.path for s in listed if s.kind in kinds)][:PLANTED]
            )
        )
        for kinds in (KINDS, [kind])
    )
    return mixed, alone, len(found)


def fit(dataset: Dataset, judge: Judge) -> None:
    """Plant a mistake in every image, and print the weights of a logistic regression."""
    chance, mistakes = random.Random(0), {}
    images = [i for i in deepcopy(dataset.images) if not all(b.difficult for b in i.labels)]
    for number, image in enumerate(images):
        kind = KINDS[number % len(KINDS)]
        mistakes[image.name] = kind, plant(kind, image, dataset.images, len(dataset.names), chance)
    rows = []
    for image, doubts in judge(images):
        kind, label = mistakes[image.name]
        for doubt in doubts:
            seen = doubt.label is None and doubt.seen and is_at(doubt.seen.xyxy, label)
            is_planted = seen or (doubt.label is not None and image.labels[doubt.label] == label)
            rows.append(
                (
                    doubt,
                    bool(is_planted) and doubt.kind == kind,
                    SHARE * len(KINDS) if is_planted else 1,
                )
            )
    for kind, signs in suspects.WEIGHTS.items():
        own = [([d.signs[s] for s in signs], y, w) for d, y, w in rows if d.kind == kind]
        x, y, counts = map(np.array, zip(*own, strict=True))
        weights = np.zeros(len(signs))
        for _ in range(25):  # Newton's method, with a little shrinkage.
            p = 1 / (1 + np.exp(-x @ weights))
            curvature = (x.T * counts * p * (1 - p)) @ x + 0.3 * np.eye(len(signs))
            weights += np.linalg.solve(curvature, x.T @ (counts * (y - p)) - 0.3 * weights)
        print(kind, dict(zip(signs, weights.round(1).tolist(), strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--fit", action="store_true")
    options = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        dataset = read_dataset(options.dataset)
    judge = Judge(options.model, dataset)
    if options.fit:
        fit(dataset, judge)
        return
    print_header(f"Of {PLANTED}", "In the first 20 images", "Of that kind alone", "Listed at all")
    for kind in KINDS:
        table = np.array([count(dataset, judge, kind, seed) for seed in range(options.seeds)])
        print_row(kind, *(f"{c.mean():.1f} ({c.min()} to {c.max()})" for c in table.T))


if __name__ == "__main__":
    main()
