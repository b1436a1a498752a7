import json

import click

from yolocli.cli import options, terminal
from yolocli.errors import suggestion


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=options.complete_model)
@options.report_format_option
@options.quiet_option
def models(names: tuple[str, ...], format_name: str) -> None:
    """List the official models, or download the NAMEd ones.

    Any command downloads the model that it needs. Do it here to work offline later.

    \b
    Example:
        yolocli models yolov4-tiny yolov7
    """
    from yolocli.models.catalog import CATALOG
    from yolocli.models.download import download, is_cached

    for name in names:
        if name.lower() not in CATALOG:
            hint = suggestion(name, list(CATALOG)) or " 'yolocli models' lists them."
            raise click.UsageError(f"{name!r} is not an official model.{hint}")
    chosen = [CATALOG[name.lower()] for name in names]
    with terminal.download_progress() as progress:
        for model in chosen:
            for remote in model.remotes:
                download(remote, progress)

    listing = [
        {
            "name": model.name,
            "dataset": model.dataset,
            "classes": model.classes,
            "size": model.size,
            "bytes": max(model.weights.sizes),
            "downloaded": all(map(is_cached, model.remotes)),
            "url": model.weights.urls[0],
            "cfg": str(model.cfg),
            "weights": str(model.weights.path),
        }
        for model in chosen or CATALOG.values()
    ]
    if format_name == "json":
        click.echo(json.dumps(listing))
        return
    rows = [
        (
            *(entry[key] for key in ("name", "dataset", "classes", "size")),
            f"{max(model.weights.sizes) / 1e6:.0f} MB",
            entry["weights"] if entry["downloaded"] else "no",
        )
        for entry, model in zip(listing, chosen or CATALOG.values(), strict=True)
    ]
    terminal.print_table(
        [("name", "dataset", "classes", "input", "size", "downloaded"), *rows], "<<>>><"
    )
