"""Scoring one model, and comparing several."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Literal

from yolocli.core.errors import (
    StrPath,
    UsageError,
    YoloError,
    check_choice,
    check_number,
    some,
    warn,
)
from yolocli.core.observer import note
from yolocli.datasets.dataset import Dataset
from yolocli.datasets.discovery.descriptions import read_description
from yolocli.datasets.editing import edit_classes
from yolocli.datasets.formats import label_format
from yolocli.datasets.paths import canonical_split
from yolocli.datasets.reading import DatasetLike, keep_split, open_dataset, prepare
from yolocli.datasets.tools.leaks import warn_of_leaks
from yolocli.inference.survey import FileDetector, Openable
from yolocli.jobs.evaluate.detections import Detections, from_detector, from_file
from yolocli.jobs.evaluate.outputs import Outputs
from yolocli.metrics.classes import name_key
from yolocli.metrics.comparison import Comparison, differences
from yolocli.metrics.protocols import PROTOCOLS, Protocol
from yolocli.metrics.report import EvalReport, report_of, target_of
from yolocli.metrics.scoring import Evaluation, score
from yolocli.storage.names import Classes, class_entries, description_kind, find_classes

_UNIMPORTANT = ("parts", "masks", "keypoints", "numbered", "unsplit")


def evaluate(
    dataset: DatasetLike,
    detector: Openable[FileDetector] | None = None,
    *,
    predictions: StrPath | None = None,
    names: StrPath | None = None,
    protocol: Literal["voc07", "voc", "coco", "darknet"] | None = None,
    threshold: float | None = None,
    iou: float = 0.5,
    classes: Classes | None = None,
    target_precision: float | None = None,
    plots: StrPath | None = None,
    draw: StrPath | None = None,
    worst: int = 20,
    mistakes: StrPath | None = None,
    report: StrPath | None = None,
    force: bool = False,
) -> EvalReport:
    """Score a detector, or saved `predictions` and their class `names`, as `yolocli eval` does.

    The detector runs at `threshold`, or else the protocol's low one, whatever its own is. Its
    `classes` and `class_thresholds` do not apply either. Of a dataset with several splits, valid is
    scored, or else test.
    """
    if bool(detector) == isinstance(predictions, str | os.PathLike):
        raise UsageError("give either a detector, or the file or folder of predictions.")
    (only,) = compare(
        dataset,
        [detector] if detector else [],
        predictions=[predictions] if predictions and not detector else [],
        names=names,
        protocol=protocol,
        threshold=threshold,
        iou=iou,
        classes=classes,
        target_precision=target_precision,
        plots=plots,
        draw=draw,
        worst=worst,
        mistakes=mistakes,
        report=report,
        force=force,
    ).models.values()
    return only


def compare(
    dataset: DatasetLike,
    detectors: Sequence[Openable[FileDetector]] | Mapping[str, Openable[FileDetector]] = (),
    *,
    predictions: Sequence[StrPath] = (),
    names: StrPath | None = None,
    protocol: Literal["voc07", "voc", "coco", "darknet"] | None = None,
    threshold: float | None = None,
    iou: float = 0.5,
    classes: Classes | None = None,
    target_precision: float | None = None,
    plots: StrPath | None = None,
    draw: StrPath | None = None,
    worst: int = 20,
    mistakes: StrPath | None = None,
    report: StrPath | None = None,
    force: bool = False,
) -> Comparison:
    """Score several detectors or files of `predictions` as `evaluate` does, and set each against
    the first. A mapping gives the detectors names of your own.
    """
    check_choice("protocol", protocol, (None, *PROTOCOLS))
    check_number("--iou", iou, 0.0, 1)
    check_number("--threshold", threshold, 0.0, 1)
    check_number("--target-precision", target_precision, 0.0, 1)
    check_number("--worst", worst, 1)
    if any(isinstance(each, str | os.PathLike) for each in (detectors, predictions)) or not (
        detectors or predictions
    ):
        raise UsageError("give a list of detectors, or of files of predictions.")
    models = list(detectors.values() if isinstance(detectors, Mapping) else detectors)
    titles = _distinct(map(_title, [*detectors, *predictions]))
    dataset = open_dataset(dataset)
    split = dataset.source.split or _choose_split(dataset)
    rules = PROTOCOLS[protocol or label_format(dataset.format).protocol]
    if rules.name == "coco" and iou != 0.5:
        raise UsageError("the coco protocol has its own overlaps, so it takes no --iou.")
    # Saved detections need no images. A reference would not clip the labels, so neither does this.
    fatal = ["listed", "no-image"] if models else ["listed"]
    ignore = (*_UNIMPORTANT, "unreadable" if models else "no-image")  # It will be reported below.
    prepare(dataset, clip=False, ignore=ignore, fatal=fatal)

    sources = [partial(from_detector, each) for each in models]
    sources += [partial(from_file, Path(each), names=names) for each in predictions]
    reports, evaluations = {}, {}
    with ExitStack() as stack:
        outputs = Outputs(
            *(stack, titles, lambda: [*dataset.files, *predictions, *filter(None, [names])]),
            plots=plots,
            draw=draw,
            worst=worst,
            mistakes=mistakes,
            report=report,
            force=force,
        )
        for title, source in zip(titles, sources, strict=True):
            own = replace(dataset, names=[*dataset.names], images=list(map(copy, dataset.images)))
            found = source(own, rules, threshold)
            pairs = zip(found.names, found.new_ids, strict=True)
            meanings = {name: own.names[number] for name, number in pairs if number >= 0}
            scored, unmatched = _score(own, found, rules, iou, classes)
            target = (
                None if target_precision is None else target_of(scored, target_precision, meanings)
            )
            evaluations[title] = scored
            reports[title] = report_of(
                scored, split, found.threshold, target, found.nms, unmatched, found.left_out
            )
        comparison = Comparison(reports, differences(evaluations) if titles[1:] else [])
        outputs.write(comparison, evaluations)
    return comparison


def _score(
    dataset: Dataset, found: Detections, rules: Protocol, iou: float, classes: Classes | None
) -> tuple[Evaluation, dict[str, list[str]]]:
    """Return the evaluation, and the classes that only one side has."""
    known = {dataset.names[n] for n in found.new_ids if n >= 0}
    wanted = class_entries(classes)
    new_ids = _keep_classes(dataset, wanted, found.new_ids) if wanted else found.new_ids
    unmatched = _unmatched(dataset, found.foreign, known, restricted=bool(wanted))
    evaluation = score(dataset, found.table.reclassified(new_ids), rules, iou, found.floor)
    if rules.is_darknet and (empty := int((evaluation.labels == 0).sum())):
        counted_as_zero = f"each class with no labels counts as 0 (there are {empty})"
        warn(f"as in Darknet, {counted_as_zero}. --classes leaves them out.")
    return evaluation, unmatched


def _title(source: Openable[FileDetector]) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return "model" if callable(source) else source.model.path.name


def _distinct(titles: Iterable[str]) -> list[str]:
    taken: list[str] = []
    for title in titles:
        options = (f"{title} ({n})" if n > 1 else title for n in count(1))
        taken.append(next(option for option in options if option not in taken))
    return taken


def _choose_split(dataset: Dataset) -> str | None:
    """Keep the images that were held out, and return their split's name."""
    kinds, path = list(map(canonical_split, dataset.splits)), dataset.source.path
    if len(kinds) > 1 and (split := next((k for k in ("valid", "test") if k in kinds), None)):
        note(f"Scoring the {split} split. --split chooses another, or all.")
        warn_of_leaks(dataset)
        keep_split(dataset, split)
        return split
    is_description = os.path.isfile(path) and description_kind(os.fspath(path))
    if kinds != ["train"] or not (is_description or os.path.isdir(path)):
        return None
    way_out = "Hold some images out with 'yolocli split --force', or give --split train."
    missing = read_description(os.fspath(path)).missing if is_description else {}
    if lost := [line for key, line in missing.items() if canonical_split(key) == "valid"]:
        raise YoloError(f"there is no such list as {lost[0]}.\n{way_out}", path)
    warn(f"there is no validation split, so the training images are scored. {way_out}")
    return next(iter(dataset.splits))


def _keep_classes(dataset: Dataset, classes: list[str | int], new_ids: list[int]) -> list[int]:
    """Drop the dataset's other classes. Return the detections' class numbers among those left."""
    spelled = {name_key(name): name for name in dataset.names} | {n: n for n in dataset.names}
    wanted = [
        spelled.get(n) or spelled.get(name_key(n), n) if isinstance(n, str) else n for n in classes
    ]
    kept = sorted(set(find_classes(wanted, dataset.names, "the dataset")))
    edit_classes(dataset, [], [], wanted)
    return [kept.index(n) if n in kept else -1 for n in new_ids]


def _unmatched(
    dataset: Dataset, foreign: list[str], known: set[str], restricted: bool
) -> dict[str, list[str]]:
    """Warn of the classes that only one side has, and list them."""
    counts = zip(dataset.names, dataset.box_counts(), strict=True)
    unknown = [name for name, count in counts if count and name not in known]
    if foreign and not restricted:
        warn(
            f"these classes are not scored, because the dataset lacks them "
            f"({len(foreign)}): {some(foreign, 10)}."
        )
    if unknown:
        warn(
            f"these classes score 0, because the detections lack them ({len(unknown)}): "
            f"{some(unknown, 10)}. --classes leaves them out."
        )
    return {"model": foreign, "dataset": unknown}
