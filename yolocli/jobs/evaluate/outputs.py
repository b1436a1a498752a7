"""The files that `eval` writes if it is asked to."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from yolocli.core.errors import StrPath, YoloError
from yolocli.core.observer import failure
from yolocli.core.scratch import shown
from yolocli.core.text import csv_line, defused
from yolocli.datasets.dataset import Dataset
from yolocli.media.headers import is_drawn
from yolocli.metrics.comparison import Comparison
from yolocli.metrics.mistakes import NOTHING, Outcome, confusion, outcomes, worst_images
from yolocli.metrics.report import rates_along
from yolocli.metrics.scoring import Evaluation
from yolocli.storage.outputs import check_outputs, class_file_names, picture_name
from yolocli.storage.writer import Claim, claim_files, claim_folders

_PLOTS = (
    "precision-recall.png",
    "thresholds.png",
    "confusion.png",
    "thresholds.csv",
    "confusion.csv",
)
_CORNERS = ("x1", "y1", "x2", "y2")


class Outputs:
    """Claims the outputs at once, for as long as `stack` lasts, and writes them at the end."""

    def __init__(
        self,
        stack: ExitStack,
        models: Sequence[str],
        inputs: Callable[[], Iterable[StrPath]],
        *,
        plots: StrPath | None,
        draw: StrPath | None,
        worst: int,
        mistakes: StrPath | None,
        report: StrPath | None,
        force: bool,
    ) -> None:
        self._plots, self._draw = claim_folders(stack, plots, draw)
        self._mistakes, self._report = claim_files(stack, mistakes, report)
        self._worst, self._check = worst, partial(check_outputs, inputs=inputs, force=force)
        # Several models get a subfolder each.
        folders = class_file_names(tuple(models)) if models[1:] else [""]
        self._folders = dict(zip(models, folders, strict=True))
        files = [Path(plots, folder, name) for folder in folders for name in _PLOTS if plots]
        files += (path for folder in folders if draw for path in _drawn(Path(draw, folder)))
        self._check([*files, *(Path(path) for path in (mistakes, report) if path)])

    def write(self, comparison: Comparison, evaluations: dict[str, Evaluation]) -> None:
        if self._report:
            from yolocli.jobs.pages.evaluation import evaluation_page

            self._report.write(self._report.path, evaluation_page(comparison, evaluations))
        if not (self._plots or self._draw or self._mistakes):
            return
        rows: list[dict[str, object]] = []
        for model, evaluation in evaluations.items():
            everything, folder = outcomes(evaluation), self._folders[model]
            if self._plots:
                _save_plots(self._plots, self._plots.path / folder, evaluation, everything)
            if self._draw:
                self._save_worst(self._draw, self._draw.path / folder, evaluation, everything)
            rows += _mistakes(model, evaluation.dataset, everything) if self._mistakes else ()
        if self._mistakes:
            _save_rows(self._mistakes, rows)

    def _save_worst(
        self, claim: Claim, folder: Path, evaluation: Evaluation, everything: list[Outcome]
    ) -> None:
        from yolocli.media.images import write_image
        from yolocli.metrics.pictures import draw_mistakes

        images, names = evaluation.dataset.images, evaluation.dataset.names
        if not any(image.path for image in images):
            raise YoloError("--draw needs the images. Say where they are with --images.")
        for path in _drawn(folder):  # Another run's ranking would mislead.
            claim.remove(path)
        ranked = worst_images(each for each in everything if images[each.image].path)
        for rank, own in enumerate(ranked[: self._worst], 1):
            image = images[own[0].image]
            name = image.name.replace("/", "-") + image.suffix
            path = folder / picture_name(f"{rank:0{len(str(self._worst))}}-{name}")
            self._check([path])
            try:
                picture = draw_mistakes(str(image.path), own, names)
            except YoloError as error:
                failure(error)
            else:
                write_image(claim, path, picture)


def _drawn(folder: Path) -> list[Path]:
    return list(filter(is_drawn, folder.glob("[0-9]*-*")))


def _save_plots(
    claim: Claim, folder: Path, evaluation: Evaluation, everything: list[Outcome]
) -> None:
    from yolocli.media.images import write_image
    from yolocli.metrics import plots

    curves, rates, matrix = (partial(write_image, claim, folder / name) for name in _PLOTS[:3])
    listed, counts = confusion(everything, len(classes := evaluation.dataset.names))
    names = ["(nothing)" if n == NOTHING else classes[n] for n in listed]
    plots.plot_precision_recall(evaluation, curves)
    plots.plot_thresholds(evaluation, rates)
    plots.plot_confusion(names, counts, evaluation.best_threshold, matrix)

    rankings = [("(all)", evaluation.overall), *zip(classes, evaluation.classes, strict=True)]
    steps = (
        (
            name,
            at.threshold,
            *(v and round(v, 6) for v in (at.precision, at.recall, at.f1)),
            at.tp,
            at.fp,
            at.fn,
        )
        for name, ranking in rankings
        for at in rates_along(ranking, 100)
    )
    heading = "class", "threshold", "precision", "recall", "f1", "tp", "fp", "fn"
    claim.write(folder / _PLOTS[3], _csv([heading, *steps]))
    rows = ([name, *row] for name, row in zip(names, counts.tolist(), strict=True))
    claim.write(folder / _PLOTS[4], _csv([["detected \\ labelled", *names], *rows]))


def _mistakes(
    model: str, dataset: Dataset, everything: list[Outcome]
) -> Iterator[dict[str, object]]:
    names = [*dataset.names, None]
    for each in everything:
        if each.kind != "hit":
            image = dataset.images[each.image]
            digits = 6 if image.fractional else 2
            yield {
                "model": model,
                "path": shown(image.path or image.file_name or str(image.source)),
                "kind": each.kind,
                "labelled": names[each.labelled],
                "detected": names[each.detected],
                "score": each.score and round(each.score, 6),
                "iou": each.iou and round(each.iou, 4),
                "box": each.box and [round(edge, digits) for edge in each.box],
                "label_box": each.label_box and [round(edge, digits) for edge in each.label_box],
            }


def _save_rows(claim: Claim, rows: list[dict[str, Any]]) -> None:
    if claim.path.suffix.lower() != ".csv":
        claim.write(claim.path, "".join(json.dumps(row) + "\n" for row in rows).encode())
        return
    words = "model", "path", "kind", "labelled", "detected", "score", "iou"
    table: list[Sequence[object]] = [(*words, *_CORNERS, *(f"label_{name}" for name in _CORNERS))]
    for row in rows:
        row["path"] = defused(row["path"], "./")
        corners = (edge for key in ("box", "label_box") for edge in row[key] or [None] * 4)
        table.append((*map(row.get, words), *corners))
    claim.write(claim.path, _csv(table))


def _csv(rows: Iterable[Sequence[object]]) -> bytes:
    lines = (csv_line([defused(c, "'") if isinstance(c, str) else c for c in row]) for row in rows)
    return "".join(lines).encode("utf-8", "surrogateescape")
