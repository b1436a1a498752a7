from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

import yolocli
from yolocli.cli import options, terminal
from yolocli.cli.command import command, option
from yolocli.cli.options import DATASET_HELP, FORCE, REPORT_FORMAT
from yolocli.cli.terminal import print_report, print_table, say
from yolocli.cli.values import FILE
from yolocli.core.errors import counted
from yolocli.core.text import printable
from yolocli.datasets.source import DatasetSource

if TYPE_CHECKING:
    from yolocli.jobs.check import CheckReport
    from yolocli.metrics.suspects import Suspect


_EXAMPLES = 10
_SUSPECTS = 20
_RUNNING = options.detector(
    option(
        "--model-names names",
        "Read the model's class names from this .names, .data or .yaml file.",
        FILE,
        "beside the model",
    ),
    without=("model", "nms", "agnostic"),
)


@command(
    options.dataset(),
    options.model("List the labels that this model doubts.", "none"),
    _RUNNING,
    options.DRAW,
    options.REPORT,
    REPORT_FORMAT,
    FORCE,
    epilog=DATASET_HELP,
)
def check(
    dataset: DatasetSource,
    model: str | None,
    open_detector: Callable[..., Any],
    form: str,
    **arguments: Any,
) -> None:
    """Report the problems, duplicates and statistics of DATASET.

    The exit status is 1 if it has faults. A label that a model doubts is not one.

    \b
    Examples:
        yolocli check data/ --draw labelled/
        yolocli check data/ --model pets.cfg --report check.html
    """
    if not model:
        options.refuse_given(_RUNNING.parameters, "needs --model")
    detector = partial(open_detector, model=model) if model else None
    report = yolocli.check_dataset(dataset, detector, **arguments)
    print_report(report, form, _print)
    terminal.current().failed |= report.faults > 0


def _print(report: CheckReport) -> None:
    splits = list(report.splits) if len(report.splits) > 1 else []
    rows = [
        (c.class_id, c.name, c.images, c.boxes, *map(c.splits.get, splits)) for c in report.classes
    ]
    print_table([("#", "class", "images", "boxes", *splits), *rows], "><>>" + ">" * len(splits))
    images, boxes = counted(report.images, "image"), counted(report.boxes, "box")
    lines = [
        "",
        f"{report.format}: {images} ({report.background_images:,} with no boxes), "
        f"{boxes} ({report.difficult_boxes:,} difficult or crowds)",
    ]
    if report.splits:
        lines.append("splits: " + ", ".join(f"{name} {n:,}" for name, n in report.splits.items()))
    for _, group in groupby(report.problems, lambda problem: problem.kind):
        problems = list(group)
        lines += ["", f"{problems[0].severity}: {problems[0].message} ({len(problems):,})"]
        lines += (f"  {each.text}" for each in problems[:_EXAMPLES])
        if len(problems) > _EXAMPLES:
            lines.append(f"  and {len(problems) - _EXAMPLES:,} more; --format json lists them all")
    say("".join(f"{printable(line)}\n" for line in lines))
    if report.suspects is not None:
        _print_suspects(report.suspects)
    say(f"\n{counted(report.faults, 'fault')}.\n" if report.faults else "\nNo faults.\n")


def _print_suspects(suspects: list[Suspect]) -> None:
    say(f"\nLabels that the model doubts ({len(suspects):,})\n")
    rows = [
        (
            f"{s.score:.2f}",
            s.kind,
            s.name or "-",
            s.suggested or "-",
            " ".join(f"{edge:.0f}" for edge in s.box),
            s.path,
        )
        for s in suspects[:_SUSPECTS]
    ]
    if rows:
        print_table([("score", "kind", "label", "suggested", "box", "image"), *rows], "><<<<<")
    if suspects[_SUSPECTS:]:
        say(f"and {len(suspects) - _SUSPECTS:,} more; --format json lists them all\n")
