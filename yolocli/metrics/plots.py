"""An evaluation's charts. Import this module late, as it loads matplotlib."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from yolocli.core.boxes import Array
from yolocli.media.charts import chart
from yolocli.media.images import Pixels
from yolocli.metrics.mistakes import commonest
from yolocli.metrics.report import rates_along
from yolocli.metrics.scoring import Evaluation, envelope
from yolocli.metrics.thresholds import Ranking

type Save = Callable[[Pixels], object]

_COLUMNS = 5


def plot_precision_recall(evaluation: Evaluation, save: Save) -> None:
    shown = commonest(evaluation.labels)
    with chart(save, *_grid(len(shown))) as panels:
        for axes, class_id in zip(panels, shown, strict=True):
            own, name = evaluation.classes[class_id], evaluation.dataset.names[class_id]
            best = envelope(own.hits)
            recalls, precisions = np.arange(len(best) + 1) / own.labels, np.append(best, 0)
            axes.step(recalls, precisions, where="post")
            axes.fill_between(recalls, precisions, step="post", alpha=0.12)
            _frame(axes, f"{name[:20]}: AP {evaluation.aps[class_id] or 0:.3f}", "recall")
            axes.set_ylabel("precision")


def plot_thresholds(evaluation: Evaluation, save: Save) -> None:
    """Draw the rates against the threshold, for all classes together and then for each."""
    shown = [
        (evaluation.dataset.names[n], evaluation.classes[n]) for n in commonest(evaluation.labels)
    ]
    shown = [("(all)", evaluation.overall), *(shown if len(shown) > 1 else [])]
    with chart(save, *_grid(len(shown))) as panels:
        for axes, (name, ranking) in zip(panels, shown, strict=True):
            _draw_rates(axes, name, ranking)
        panels[0].legend(["precision", "recall", "F1"], fontsize=8, loc="lower left")


def plot_confusion(names: list[str], counts: Array, threshold: float, save: Save) -> None:
    """Shade each count by its share of its column."""
    side = max(2.5 + 0.32 * len(names), 5.5)
    with chart(save, (side, side)) as (axes,):
        axes.set_title(f"At --threshold {threshold:g}")
        shades = np.sqrt(counts / counts.sum(axis=0).clip(1))
        axes.imshow(shades, cmap="Blues", vmin=0, vmax=1)
        for row, column in np.argwhere(counts).tolist():
            ink = "white" if shades[row, column] > 0.6 else "black"
            axes.text(column, row, counts[row, column], color=ink, size=8, ha="center", va="center")
        labels = [name[:18] for name in names]
        axes.set_xticks(range(len(names)), labels, rotation=90)
        axes.set_yticks(range(len(names)), labels)
        axes.set(xlabel="labelled", ylabel="detected")
        axes.grid(False)


def _draw_rates(axes: Axes, name: str, ranking: Ranking) -> None:
    rows = [(r.threshold, r.precision, r.recall, r.f1) for r in rates_along(ranking, 100)]
    table, best = np.array(rows, float), ranking.best_f1()
    axes.plot(table[:, 0], table[:, 1:])
    axes.axvline(best, color="0.5", linestyle=":")
    _frame(axes, f"{name[:16]}: best at {best:.2f}", "threshold")


def _frame(axes: Axes, title: str, across: str) -> None:
    axes.set(title=title, xlabel=across, xlim=(0, 1), ylim=(0, 1.02))
    axes.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])


def _grid(panels: int) -> tuple[tuple[float, float], int, int]:
    return (5.6, 4.8) if panels == 1 else (3, 2.7), panels, min(panels, _COLUMNS)
