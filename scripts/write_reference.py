"""Write the command and Python references from the code. A test fails if they are stale."""

import dataclasses
import inspect
import re
import textwrap
from annotationlib import Format
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import click

import yolocli
from yolocli.cli.main import cli
from yolocli.core.report import Report

FOLDER = Path(__file__).parent.parent / "docs" / "reference"
_NOTICE = "<!-- This page is generated. Change the code, and run `make reference`. -->"

# The page that has each command's rules.
_PAGES = {
    "detect": "detect",
    "video": "video",
    "track": "tracking",
    "classify": "classify",
    **dict.fromkeys(["convert", "anchors", "check", "split"], "dataset-tools"),
    "eval": "eval",
    "train": "train",
    "export": "export",
    "serve": "serve",
    "info": "models",
    "models": "models",
    "darknet": "darknet-commands",
}
# The methods and properties that users may rely on. A class's others serve the library itself.
_MEMBERS = {
    "Classification": "to_dict",
    "Classifier": "classify stream top names",
    "Dataset": "splits",
    "Detection": "track_id",
    "Detector": "detect stream names threshold class_thresholds nms agnostic classes "
    "hierarchy_threshold device engine precision",
    "LabeledImage": "boxes",
    "Observer": "started advanced finished note failure",
    "Progress": "total",
    "Result": "detections to_dict",
    "Tracker": "update finish",
}
# Users make these themselves. They get the other classes from a function.
_MADE_BY_USERS = ("Classifier", "ClusterDetector", "DatasetSource", "Detector", "Tracker")


def commands() -> Iterator[str]:
    yield "# Commands"
    yield _NOTICE
    yield (
        "This is each command's `--help`. Every command but `darknet` also takes `-q` or "
        "`--quiet`, which leaves only results and errors."
    )
    yield _table(
        ("Command", "Job"),
        *((f"[`{n}`](#{n})", c.get_short_help_str(100)) for n, c in cli.commands.items()),
    )
    for name, command in cli.commands.items():
        context = click.Context(command, info_name=f"yolocli {name}")
        yield f"## {name}"
        yield f"`{command.get_usage(context).removeprefix('Usage: ')}`"
        for paragraph in *inspect.cleandoc(command.help or "").split("\n\n"), command.epilog or "":
            yield from _help_paragraph(paragraph)
        yield f"Its rules are in [{_PAGES[name]}.md]({_PAGES[name]}.md)."
        options = (p for p in command.params if isinstance(p, click.Option) and p.expose_value)
        if rows := [_option_row(option, context) for option in options]:
            yield _table(("Option", "Default", "Meaning"), *rows)


def _help_paragraph(text: str) -> Iterator[str]:
    if text.startswith("\b"):  # click leaves such a paragraph's lines as they are.
        _, title, lines = text.split("\n", 2)
        language = "sh" if title.startswith("Example") else "text"
        yield f"{title}\n\n```{language}\n{textwrap.dedent(lines)}\n```"
    elif text:
        yield _marked_up(text)


def _option_row(option: click.Option, context: click.Context) -> tuple[str, str, str]:
    spelling, text = option.get_help_record(context) or ("", "")
    meaning, _, extras = text.partition("  [")
    # click puts the default, a number's range and "required" in brackets at the end.
    shown = re.match(r"(?:default: )?(.*?)(?:(?:^|; )[\d.<=]*x[\d.<>=]*)?(?:\]|$)", extras)
    if isinstance(option.type, click.IntRange) and option.type.max:
        meaning += f" It can be from {option.type.min:,} to {option.type.max:,}."
    return f"`{spelling}`", _marked_up(shown[1] if shown else ""), _marked_up(meaning)


def _marked_up(text: str) -> str:
    """Set options, variables and quoted commands as code."""
    text = re.sub(r"'(yolocli [^']*)'", r"`\1`", text)
    return re.sub(r"(?<![\w`-])(--[a-z][a-z-]*|-o\b|\$[A-Z_]+)", r"`\1`", text)


def api() -> Iterator[str]:
    public = {name: getattr(yolocli, name) for name in sorted(yolocli.__all__) if name[0] != "_"}
    yield "# Python reference"
    yield _NOTICE
    yield (
        "These names are in the package `yolocli`, and nothing else is public. "
        "[Using yolocli from Python](python.md) explains what they have in common."
    )
    yield "## Functions"
    for name, function in public.items():
        if inspect.isfunction(function):
            yield from (f"### {name}", _code(name, function), _docstring(function))
            yield from _report_fields(function)
    yield "## Classes"
    for name, kind in public.items():
        if inspect.isclass(kind):
            yield f"### {name}"
            yield from [_code(name, kind)] if name in _MADE_BY_USERS else []
            yield _docstring(kind)
            if rows := [_member_row(kind, each) for each in _MEMBERS.get(name, "").split()]:
                yield _table(("Member", "Meaning"), *rows)


def _docstring(documented: object) -> str:
    text = inspect.getdoc(documented)
    if not text:
        raise ValueError(f"{documented} is public, so it needs a docstring.")
    return text


def _parameters(function: Callable[..., object]) -> str:
    signature = inspect.signature(function, annotation_format=Format.STRING)
    own = (p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self")
    return str(inspect.Signature(list(own))).replace("'", '"')


def _code(name: str, function: Callable[..., object]) -> str:
    lines = textwrap.fill(name + _parameters(function), 96, subsequent_indent="    ")
    return f"```text\n{lines}\n```"


def _report_fields(function: Callable[..., object]) -> Iterator[str]:
    returned = inspect.get_annotations(function, format=Format.FORWARDREF)["return"]
    for kind in get_args(returned) or [returned]:
        if inspect.isclass(kind) and issubclass(kind, Report):
            fields = ", ".join(f"`{field.name}`" for field in dataclasses.fields(kind))
            yield f"Each `{kind.__name__}` that it returns has the fields {fields}."


def _member_row(kind: type, name: str) -> tuple[str, str]:
    member: Any = getattr(kind, name)
    is_attribute = isinstance(member, property | cached_property)
    call = "" if is_attribute else _parameters(member)
    settable = " It can be set." if isinstance(member, property) and member.fset else ""
    return f"`{name}{call}`", _docstring(member) + settable


def _table(heading: tuple[str, ...], *rows: tuple[str, ...]) -> str:
    lines = heading, ["---"] * len(heading), *rows
    cells = ((" ".join(cell.split()).replace("|", r"\|") for cell in line) for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def pages() -> dict[Path, str]:
    return {FOLDER / f"{page.__name__}.md": "\n\n".join(page()) + "\n" for page in (commands, api)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")
