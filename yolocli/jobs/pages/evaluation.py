"""The page that `eval --report` writes."""

from collections import Counter
from collections.abc import Iterator, Sequence

from yolocli.jobs.pages.gallery import MOST_CARDS, Card, gallery
from yolocli.jobs.pages.html import Html, bar, figures, page, picture, section, table, tag
from yolocli.media.images import Pixels
from yolocli.metrics.comparison import Comparison
from yolocli.metrics.mistakes import NOTHING, Outcome, caption, confusion, outcomes
from yolocli.metrics.pictures import marks_of
from yolocli.metrics.plots import plot_precision_recall, plot_thresholds
from yolocli.metrics.protocols import PROTOCOLS
from yolocli.metrics.report import EvalReport
from yolocli.metrics.scoring import Evaluation

_HITS_OF_A_CLASS = 6
_LEGEND = (
    "The gravest come first. Labels are yellow, wrong detections red and hits green. "
    f"Of the hits, each class has its {_HITS_OF_A_CLASS} weakest."
)


def evaluation_page(comparison: Comparison, evaluations: dict[str, Evaluation]) -> bytes:
    parts = []
    if comparison.differences:
        heading, *rows = comparison.rows()
        meaning = (
            "Each difference from the first has its 95% interval. A * marks one beyond chance."
        )
        parts.append(section("Side by side", tag("p", meaning), table(heading, rows)))
    for name, evaluation in evaluations.items():
        title = [tag("h1", name)] if comparison.differences else []
        own = _sections(comparison.models[name], evaluation, MOST_CARDS // len(evaluations))
        parts.append(tag("article", *title, *own))
    return page(f"{', '.join(evaluations)} on {evaluation.dataset.source.path}", *parts)


def _sections(report: EvalReport, evaluation: Evaluation, cards: int) -> Iterator[Html]:
    best, everything = report.best_f1, outcomes(evaluation)
    yield figures(
        {"mAP": report.map, "images": report.images, "labels": best.labels}
        | {"best threshold": f"{best.threshold:g}", "precision": best.precision}
        | {"recall": best.recall, "F1": best.f1}
    )
    caveat = f" The mAP {report.caveat}." if report.caveat else ""
    yield tag("p", f"Protocol {report.protocol}: {PROTOCOLS[report.protocol].description}.{caveat}")
    if report.coco:
        yield table(list(report.coco), [list(report.coco.values())])
    heading = "class", "", "AP", "precision", "recall", "labels", "hits", "false", "missed"
    rows = (
        (c.name, bar(c.ap or 0), c.ap, c.precision, c.recall, c.labels, c.tp, c.fp, c.fn)
        for c in report.classes
    )
    yield section("Classes", table(heading, rows))
    if report.target:
        columns, *reached = report.target.rows()
        yield section(f"For a precision of {report.target.precision:g}", table(columns, reached))
    for title, plot in (
        ("Thresholds", plot_thresholds),
        ("Precision and recall", plot_precision_recall),
    ):
        charts: list[Pixels] = []
        plot(evaluation, charts.append)
        yield section(title, picture(charts[0], title, chart=True))
    names = evaluation.dataset.names
    yield section(
        "Confusion", tag("p", "Choose a cell to see its pictures."), _matrix(everything, names)
    )
    yield section("Mistakes", gallery(list(_cards(evaluation, everything)), names, _LEGEND, cards))


def _matrix(everything: Sequence[Outcome], classes: list[str]) -> Html:
    shown, counts = confusion(everything, len(classes))
    names, shades = [*classes, "(nothing)"], (counts / counts.sum(axis=0).clip(1)) ** 0.5

    def cell(row: int, column: int) -> Html:
        said, real, shade = shown[row], shown[column], shades[row, column]
        ink = "white" if shade > 0.6 else "black"
        return tag(
            "button",
            int(counts[row, column]),
            data_cell=f"{said} {real}",
            title=f"detected {names[said]}, labelled {names[real]}",
            style=f"background:rgb(20 90 180/{shade:.2f});color:{ink}",
        )

    rows = (
        [names[said], *(cell(row, n) if count else "" for n, count in enumerate(counts[row]))]
        for row, said in enumerate(shown)
    )
    return table(["detected \\ labelled", *(names[n] for n in shown)], rows, "confusion")


def _cards(evaluation: Evaluation, everything: Sequence[Outcome]) -> Iterator[Card]:
    dataset, hits = evaluation.dataset, Counter[int]()
    for each in sorted(everything, key=lambda each: (-each.gravity, each.score or 0)):
        hits[each.detected] += each.kind == "hit"
        if each.kind != "hit" or hits[each.detected] <= _HITS_OF_A_CLASS:
            classes = [n for n in (each.detected, each.labelled) if n != NOTHING]
            words, cell = caption(each, dataset.names), "{} {}".format(*each.cell)
            yield Card(
                [dataset.images[each.image]], marks_of(each), each.kind, classes, words, cell
            )
