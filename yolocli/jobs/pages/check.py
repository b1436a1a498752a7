"""The page that `check --report` writes."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from yolocli.datasets.dataset import Dataset, LabeledImage
from yolocli.jobs.pages.gallery import Card, gallery
from yolocli.jobs.pages.html import Html, bar, figures, page, picture, section, table, tag
from yolocli.media.callouts import RED, YELLOW, Mark
from yolocli.media.charts import chart

if TYPE_CHECKING:
    from yolocli.jobs.check import CheckReport

_EXAMPLES = 200
_OF_A_GROUP = 4
_DOUBTS = {
    "wrong_class": "labelled {0}, but looks like {1}",
    "missing": "{1} with no label",
    "loose": "{0} in a loose box",
    "spurious": "no {0} seen here",
}
_RELATIONS = {"identical": "identical files", "alike": "copies", "frames": "frames of one video"}


def check_page(report: CheckReport, dataset: Dataset) -> bytes:
    images = {str(image.path): image for image in dataset.images}
    totals = {
        "images": report.images,
        "boxes": report.boxes,
        "classes": len(report.classes),
        "with no boxes": report.background_images,
        **{f"in {name}": count for name, count in report.splits.items()},
        "faults": report.faults,
    }
    most = max((each.boxes for each in report.classes), default=0) or 1
    rows = (
        (c.name, c.images, c.boxes, *c.splits.values(), bar(c.boxes / most)) for c in report.classes
    )
    parts = [
        figures(dict(totals)),
        section("Classes", table(("class", "images", "boxes", *report.splits, ""), rows)),
        section("Boxes", *_box_charts(dataset)),
        section(
            "Problems", *_problems(report) if report.problems else [tag("p", "There are none.")]
        ),
        section(
            "Duplicates",
            gallery(
                list(_duplicates(report, images)),
                dataset.names,
                "A group in more than one split makes the held-out score too high.",
                most=250,
            ),
        ),
    ]
    if report.suspects is not None:
        legend = "The most doubtful come first. Labels are yellow, and the model's boxes red."
        cards = list(_suspects(report, images, dataset.names))
        parts.append(section("Suspect labels", gallery(cards, dataset.names, legend)))
    return page(f"Check of {dataset.source.path}", *parts)


def _box_charts(dataset: Dataset) -> list[Html]:
    sized = [(image, image.extent) for image in dataset.images if image.extent]
    rows = [
        ((b.x1 + b.x2) / 2 / w, (b.y1 + b.y2) / 2 / h, (b.x2 - b.x1) / w, (b.y2 - b.y1) / h)
        for image, (w, h) in sized
        for b in image.labels
    ]
    made: list[Html] = []
    if rows:
        x, y, width, height = zip(*rows, strict=True)
        with chart(
            lambda pixels: made.append(picture(pixels, "Boxes", True)), (4, 3.6), 3, 3
        ) as axes:
            for panel, values in zip(axes, ((x, y), (width, height)), strict=False):
                panel.hist2d(*values, bins=25, range=[[0, 1], [0, 1]], cmap="Blues", norm="symlog")
            axes[0].set(title="Centres", xlabel="share of the width", ylim=(1, 0))
            axes[1].set(title="Sizes", xlabel="share of the width", ylabel="share of the height")
            counts = [len(image.labels) for image in dataset.images]
            axes[2].hist(counts, min(max(counts) + 1, 50), range=(-0.5, max(counts) + 0.5))
            axes[2].set(title="Images", xlabel="boxes in the image")
    return made


def _problems(report: CheckReport) -> Iterator[Html]:
    for _, group in groupby(report.problems, lambda problem: problem.kind):
        first, *_ = problems = list(group)
        lines = [tag("li", each.text) for each in problems[:_EXAMPLES]]
        if more := len(problems) - len(lines):
            lines.append(tag("li", f"and {more:,} more, which --format json lists"))
        title = tag("b", first.severity), f": {first.message} ({len(problems):,})"
        yield tag("details", tag("summary", *title), tag("ul", *lines))


def _duplicates(report: CheckReport, images: dict[str, LabeledImage]) -> Iterator[Card]:
    for group in report.duplicates:
        members = [images[path] for path in group.paths]
        one_of_each = {image.splits: image for image in reversed(members)}.values()
        shown = list({image.name: image for image in (*one_of_each, *members)}.values())
        classes = sorted({label.class_id for image in members for label in image.labels})
        where = f" in {' and '.join(group.splits)}" if group.splits else ""
        caption = f"{len(members):,} {_RELATIONS[group.kind]}{where}"
        yield Card(shown[:_OF_A_GROUP], [], group.kind, classes, caption)


def _suspects(
    report: CheckReport, images: dict[str, LabeledImage], names: list[str]
) -> Iterator[Card]:
    numbers = {name: number for number, name in enumerate(names)}
    for each in report.suspects or ():
        marks = [Mark(each.box, RED if each.kind == "missing" else YELLOW)]
        marks += [Mark(each.suggested_box, RED)] if each.suggested_box else []
        classes = [numbers[name] for name in (each.name, each.suggested) if name is not None]
        caption = _DOUBTS[each.kind].format(each.name, each.suggested) + f" ({each.score:.2f})"
        yield Card([images[each.path]], marks, each.kind, classes, caption)
