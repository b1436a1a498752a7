"""Anchors for a dataset and a model, as a report, a cfg and a chart."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from yolocli.core.boxes import Array
from yolocli.core.errors import StrPath, UsageError, check_choice, check_number, warn
from yolocli.core.report import Report
from yolocli.core.sizes import Size, as_size
from yolocli.datasets.discovery.splits import keep_training_images
from yolocli.datasets.formats import label_format
from yolocli.datasets.paths import canonical_split
from yolocli.datasets.reading import DatasetLike, open_dataset, prepare
from yolocli.datasets.tools.anchor_search import (
    Anchors,
    box_sizes,
    mean_iou,
    search_anchors,
    shape_iou,
)
from yolocli.models.locate import locate_model
from yolocli.network import rewrite
from yolocli.network.schedule import training_edits
from yolocli.storage.outputs import check_outputs
from yolocli.storage.writer import Claim, claim_files


@dataclass(frozen=True)
class AnchorReport(Report):
    anchors: list[list[float]]  # Widths and heights, by rising area.
    mean_iou: float
    present_mean_iou: float | None = field(repr=False)  # That of the model's own anchors.
    masks: list[list[int]] = field(repr=False)
    units: str = field(repr=False)
    size: Size = field(repr=False)
    resize: str = field(repr=False)
    split: str | None = field(repr=False)
    boxes: int = field(repr=False)
    empty_boxes: int = field(repr=False)


def fit_anchors(
    dataset: DatasetLike,
    *,
    count: int | None = None,
    size: int | Size | None = None,
    model: StrPath | None = None,
    resize: Literal["stretch", "letterbox"] | None = None,
    seed: int = 0,
    output: StrPath | None = None,
    plot: StrPath | None = None,
    force: bool = False,
) -> AnchorReport:
    """Fit anchors to the boxes of a dataset's training images, as `yolocli anchors` does.

    By default there are 9 for an input of 416, or as many as `model` has at its size. `output` gets
    a copy of that model's cfg that Darknet can train on the dataset, and `plot` a chart.
    """
    check_choice("resize", resize, (None, "stretch", "letterbox"))
    check_number("--count", count, 1, 100)
    check_number("--seed", seed, 0, 2**32 - 1)
    if plot and Path(plot).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise UsageError("--plot takes a file that ends in .png or .jpg.")
    if output and not model:
        raise UsageError("-o writes a copy of a cfg, so it needs --model.")
    if network := locate_model(model).network(as_size(size)) if model else None:
        size, count = network.size, count or rewrite.anchor_count(network)
        _, unit, decimals = rewrite.anchor_setup(network)
        present, masks = rewrite.anchors_in_use(network), rewrite.masks_for(network, count)
    else:
        unit = size = as_size(size) or (416, 416)
        count, decimals, present = count or 9, 0, []
        masks = rewrite.share_out(count, count // 3 if count % 3 == 0 else 1)
    letterbox = resize == "letterbox" if resize else bool(network and network.letterbox)

    with ExitStack() as stack:
        cfg, picture = claim_files(stack, output, plot)
        dataset = open_dataset(dataset)
        inputs = [*dataset.files, *([str(network.path)] if network else [])]
        check_outputs([Path(path) for path in (output, plot) if path], lambda: inputs, force)
        split = dataset.source.split or keep_training_images(dataset)
        if not split and set(map(canonical_split, dataset.splits)) == {"test"}:
            warn("there is no training split, so the anchors are fitted to the test images.")
        needs_sizes = letterbox or not label_format(dataset.format).fractional
        prepare(dataset, sizes=needs_sizes, ignore=("no-image", "no-labels"))
        sizes = box_sizes(dataset, size, letterbox) * np.divide(unit, size)
        fitted = search_anchors(sizes, count, seed, decimals if min(unit) > 32 else 4)
        pairs = [
            [side if side % 1 else int(side) for side in pair] for pair in fitted.sizes.tolist()
        ]

        units = "cells" if decimals else "pixels"
        if cfg and network:
            edits = training_edits(network, len(dataset.names), len(dataset.images))
            cfg.write(cfg.path, rewrite.rewrite_cfg(network, len(dataset.names), pairs, edits))
        if picture:
            _plot(picture, sizes, fitted, units)
    return AnchorReport(
        anchors=pairs,
        mean_iou=round(fitted.mean_iou, 6),
        present_mean_iou=round(mean_iou(np.array(present), sizes), 6) if present else None,
        masks=masks,
        units=units,
        size=size,
        resize="letterbox" if letterbox else "stretch",
        split=split,
        boxes=len(sizes),
        empty_boxes=sum(finding.kind == "empty" for finding in dataset.findings),
    )


def _plot(claim: Claim, sizes: Array, fitted: Anchors, units: str) -> None:
    from yolocli.media.charts import chart
    from yolocli.media.images import write_image

    shown, count = sizes[:: len(sizes) // 20_000 + 1], len(fitted.sizes)
    colours = np.array([f"C{number}" for number in range(count)])
    nearest = shape_iou(fitted.sizes, shown).argmax(axis=0)
    dot = 7 if len(shown) < 3000 else 3
    with chart(partial(write_image, claim, claim.path), (7.2, 6.4)) as (axes,):
        for number, (w, h) in enumerate(fitted.sizes.tolist()):
            own = shown[nearest == number].T
            axes.plot(
                *own, ".", color=colours[number], alpha=0.6, markersize=dot, markeredgewidth=0
            )
            axes.scatter(
                w, h, 90, colours[number], edgecolors="black", zorder=3, label=f"{w:g},{h:g}"
            )
        axes.legend(title="anchors", loc="upper left", bbox_to_anchor=(1, 1), ncols=count // 25 + 1)
        title = f"{len(sizes):,} boxes and {count} anchors, mean IoU {fitted.mean_iou:.3f}"
        axes.set(title=title, xlabel=f"width, {units}", ylabel=f"height, {units}", xlim=0, ylim=0)
