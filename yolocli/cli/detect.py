from pathlib import Path
from typing import Any

import click

from yolocli.cli import options, terminal

_FORMAT_OF_SUFFIX = {".csv": "csv", ".jsonl": "jsonl"}


@click.command()
@click.argument(
    "sources",
    metavar="SOURCE...",
    nargs=-1,
    required=True,
    type=click.Path(allow_dash=True, readable=False),
)
@options.detector_options
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["table", "jsonl", "csv"], case_sensitive=False),
    help="[default: by the suffix of -o; else table on a terminal; else jsonl]",
)
@click.option(
    "-o", "--output", type=options.ANY_PATH, help="Write the results here, not to stdout."
)
@click.option(
    "--draw",
    metavar="FOLDER",
    type=click.Path(path_type=Path, file_okay=False),
    help="Save annotated copies here.",
)
@options.force_option
@options.quiet_option
@click.pass_context
def detect(
    ctx: click.Context,
    /,
    sources: tuple[str, ...],
    format_name: str | None,
    output: Path | None,
    draw: Path | None,
    force: bool,
    **settings: Any,
) -> None:
    """Find objects in images.

    A SOURCE is an image, a folder, a .txt list of images, or - for paths on stdin.

    \b
    Examples:
        yolocli detect dog.jpg --draw drawn/
        yolocli detect photos/ -m pets.cfg --classes cat -o cats.csv
        find . -name '*.jpg' | yolocli detect - | jq .detections
    """
    from yolocli.cli.detect_run import DetectRun

    if output == Path("-"):
        output = None
    if format_name is None and output:
        format_name = _FORMAT_OF_SUFFIX.get(output.suffix.lower(), "jsonl")
    format_name = format_name or ("table" if terminal.on_terminal() else "jsonl")
    if not DetectRun(sources, output, draw, force).run(format_name, settings):
        ctx.exit(1)
