"""An evaluation's figures, as users get them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from yolocli.core.report import OPTIONAL, Report
from yolocli.metrics.protocols import PROTOCOLS
from yolocli.metrics.scoring import Evaluation
from yolocli.metrics.thresholds import Ranking

_STEPS = 20


@dataclass(frozen=True)
class Rates(Report):
    """The counts at one threshold. A rate is None if it would divide by nothing."""

    labels: int
    precision: float | None
    recall: float | None
    f1: float | None
    tp: int
    fp: int
    fn: int


@dataclass(frozen=True)
class AtThreshold(Rates):
    threshold: float


@dataclass(frozen=True)
class Target(Report):
    """The thresholds that reach a wanted precision. None means that none does."""

    precision: float
    overall: AtThreshold | None
    classes: dict[str, AtThreshold | None]
    class_thresholds: dict[str, float]  # The same for a detector, so by the model's own names.

    def rows(self) -> Iterator[tuple[str, ...]]:
        """Yield a table for people to read, with its heading."""
        yield "class", "threshold", "precision", "recall"
        for name, at in *self.classes.items(), ("(all)", self.overall):
            figures = at and (f"{at.threshold:g}", f"{at.precision:.4f}", f"{at.recall:.4f}")
            yield name, *(figures or ("none", "-", "-"))


@dataclass(frozen=True)
class Curve(Report):
    """Parallel lists."""

    threshold: list[float]
    precision: list[float | None]
    recall: list[float | None]
    f1: list[float | None]


@dataclass(frozen=True)
class ClassScore(Rates):
    name: str
    ap: float | None
    detections: int
    best_threshold: float | None  # The one that gives this class its best F1.
    curve: Curve = field(repr=False)


@dataclass(frozen=True)
class EvalReport(Report):
    protocol: str
    iou: float | list[float] = field(repr=False)
    map: float
    coco: dict[str, float | None] | None = field(repr=False, metadata=OPTIONAL)
    images: int
    best_f1: AtThreshold = field(repr=False)
    target: Target | None = field(repr=False, metadata=OPTIONAL)
    curve: Curve = field(repr=False)
    classes: list[ClassScore] = field(repr=False)  # Their counts are at the best F1's threshold.
    split: str | None
    threshold: float | None = field(repr=False)
    cut_at: float | None  # The threshold, if it is so high that it lowers the mAP.
    nms: float | None = field(repr=False)
    unmatched: dict[str, list[str]] = field(repr=False)
    # The images that could not be read. Their labels do not count either.
    left_out: list[str] | None = field(repr=False, metadata=OPTIONAL)

    @property
    def caveat(self) -> str:
        """What is wrong with the mAP, if anything, as the end of a sentence about it."""
        if not self.cut_at:
            return ""
        return (
            f"is too low, as it counts no score under {self.cut_at:g}. For the full figure, "
            f"detect with --threshold {PROTOCOLS[self.protocol].threshold:g}"
        )


def report_of(
    evaluation: Evaluation,
    split: str | None,
    threshold: float | None,
    target: Target | None,
    nms: float | None,
    unmatched: dict[str, list[str]],
    left_out: Sequence[str],
) -> EvalReport:
    overall, best = evaluation.overall, evaluation.best_threshold
    floor, found_all = overall.floor, overall.hits.sum() == overall.labels
    classes = [
        ClassScore(
            *_rates(own.labels, *own.counts(best)),
            *(name, ap, len(own.hits)),
            best_threshold=own.best_f1() if own.hits.any() else None,
            curve=_curve(own),
        )
        for name, ap, own in zip(
            evaluation.dataset.names, evaluation.aps, evaluation.classes, strict=True
        )
    ]
    return EvalReport(
        protocol=evaluation.protocol.name,
        iou=[0.5, 0.95] if evaluation.figures else evaluation.overlap,
        map=evaluation.map,
        coco=evaluation.figures or None,
        images=len(evaluation.dataset.images),
        best_f1=_at(overall, best),
        target=target,
        curve=_curve(overall),
        classes=classes,
        split=split,
        threshold=threshold,
        cut_at=floor if floor > evaluation.protocol.threshold and not found_all else None,
        nms=nms,
        unmatched=unmatched,
        left_out=list(left_out) or None,
    )


def rates_along(ranking: Ranking, steps: int) -> Iterator[AtThreshold]:
    return (_at(ranking, threshold) for threshold in ranking.steps(steps).tolist())


def _curve(ranking: Ranking) -> Curve:
    rows = [(r.threshold, r.precision, r.recall, r.f1) for r in rates_along(ranking, _STEPS)]
    return Curve(*([v and round(v, 4) for v in column] for column in zip(*rows, strict=True)))


def target_of(evaluation: Evaluation, precision: float, meanings: dict[str, str]) -> Target:
    """`meanings` has the dataset's name for each of the model's."""

    def reach(ranking: Ranking) -> AtThreshold | None:
        threshold = ranking.reaching(precision)
        return None if threshold is None else _at(ranking, threshold)

    named = zip(evaluation.dataset.names, evaluation.classes, strict=True)
    classes = {name: reach(own) for name, own in named if own.labels}
    own = {name: at.threshold for name, meant in meanings.items() if (at := classes.get(meant))}
    return Target(precision, reach(evaluation.overall), classes, own)


def _at(ranking: Ranking, threshold: float) -> AtThreshold:
    return AtThreshold(*_rates(ranking.labels, *ranking.counts(threshold)), threshold)


def _rates(
    labels: int, hits: int, false_alarms: int
) -> tuple[int, float | None, float | None, float | None, int, int, int]:
    """Return the fields of `Rates`."""
    kept = hits + false_alarms
    precision, recall = hits / kept if kept else None, hits / labels if labels else None
    f1 = 2 * hits / (kept + labels) if kept + labels else None
    return labels, precision, recall, f1, hits, false_alarms, labels - hits
