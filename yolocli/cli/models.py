import json

import click

import yolocli
from yolocli.cli import values
from yolocli.cli.command import command
from yolocli.cli.options import REPORT_FORMAT
from yolocli.cli.terminal import print_table, say


@command(
    click.Argument(["names"], metavar="[NAME]...", nargs=-1, shell_complete=values.complete_model),
    REPORT_FORMAT,
)
def models(names: tuple[str, ...], form: str) -> None:
    """List the named models, or download each NAME.

    Any command downloads the model that it needs. Do it here to work offline later.

    \b
    Example:
        yolocli models yolov4-tiny yolov7
    """
    listing = yolocli.download_models(*names) if names else yolocli.list_models()
    if form == "json":
        say(json.dumps([model.to_dict() for model in listing]) + "\n")
        return
    rows: list[tuple[object, ...]] = [("name", "dataset", "classes", "input", "size", "downloaded")]
    for model in listing:
        place = "built in" if not model.url else model.weights if model.downloaded else "no"
        megabytes = f"{model.bytes / 1e6:.1f} MB"
        rows.append((model.name, model.dataset, model.classes, model.size, megabytes, place))
    print_table(rows, "<<>>><")
