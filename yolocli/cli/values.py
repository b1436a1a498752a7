"""The kinds of value that options take."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from yolocli.core.errors import UsageError
from yolocli.core.sizes import Size
from yolocli.engines.names import check_device

FILE = click.Path(path_type=Path, dir_okay=False, readable=False)
FOLDER = click.Path(path_type=Path, file_okay=False, readable=False)
FOLDER.name = "folder"  # For --help, which would say DIRECTORY.
ANY_PATH = click.Path(path_type=Path, readable=False)
PATH_OR_DASH = click.Path(allow_dash=True, readable=False)
COUNT = click.IntRange(1)


def one_of(names: str | Iterable[str]) -> click.Choice[str]:
    return click.Choice(names.split() if isinstance(names, str) else names, case_sensitive=False)


def fraction(text: str) -> float:
    """Parse a number from 0 to 1. click.FloatRange would let NaN through."""
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise click.BadParameter(f"{text!r} is not a number from 0 to 1, such as 0.25.")


def size(text: str) -> Size:
    match = re.fullmatch(r"([1-9][0-9]{0,8})(?:[xX]([1-9][0-9]{0,8}))?", text)
    if not match:
        raise click.BadParameter(f"{text!r} is not a size such as 416 or 640x384.")
    return int(match[1]), int(match[2] or match[1])


def seconds(text: str) -> float:
    if not re.fullmatch(r"([0-9]{1,6}:){0,2}[0-9]{0,9}\.?[0-9]+", text):
        raise click.BadParameter(f"{text!r} is not a time such as 90, 1:30 or 0:01:30.5.")
    return round(sum(float(part) * 60.0**n for n, part in enumerate(reversed(text.split(":")))), 9)


def device(text: str, cuda_only: bool = False) -> str:
    try:
        return check_device(text.lower(), cuda_only)
    except UsageError as error:
        raise click.BadParameter(str(error)) from None


def cuda_device(text: str) -> str:
    return device(text, cuda_only=True)


def class_list(
    ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]
) -> list[str] | None:
    names = [name for text in texts for name in text.split(",") if name.strip()]
    if texts and not names:
        raise click.BadParameter("it names no class.")
    return names or None


def class_thresholds(
    ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]
) -> dict[str, float]:
    """A name may hold commas and equals signs, so an entry ends only after its number."""
    entries = (entry for text in texts for entry in re.findall(r"(.+?(?:=[\d. ]+|$))(?:,|$)", text))
    thresholds: dict[str, float] = {}
    for entry in entries:
        name, _, number = entry.rpartition("=")
        if not name.strip():
            raise click.BadParameter(f"{entry!r} is not NAME=T, such as cat=0.6.")
        if thresholds.setdefault(name, value := fraction(number)) != value:
            raise click.BadParameter(f"{name} is given two thresholds.")
    return thresholds


def complete_model(ctx: click.Context, param: click.Parameter, start: str) -> list[CompletionItem]:
    from yolocli.models.catalog import NAMES

    names = [CompletionItem(name) for name in NAMES if start and name.startswith(start)]
    return names or [CompletionItem(start, type="file")]
