"""Darknet's command lines. click cannot read them: it would take -clear for -c lear."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import click

from yolocli.cli.values import fraction
from yolocli.core.errors import suggestion, warn


@dataclass(frozen=True)
class Call:
    """One command line. The flags keep Darknet's names and defaults."""

    data: str = ""
    cfg: str = ""
    weights: str = ""
    source: str = ""
    layers: int = 0
    device: str = "auto"
    thresh: float = 0.25
    hier: float = 0.5
    iou_thresh: float = 0.5
    dont_show: bool = False
    ext_output: bool = False
    save_labels: bool = False
    letter_box: bool = False
    out: str = ""
    out_filename: str = ""
    json_file_output: str = ""
    prefix: str = ""
    json_port: int | None = None
    mjpeg_port: int | None = None
    host: str = "127.0.0.1"
    c: int = 0
    time_limit_sec: int = 0
    points: int = 0
    t: int = 0
    num_of_clusters: int = 5
    width: int = 0
    height: int = 0
    map: bool = False
    map_epochs: int = 4
    clear: bool = False
    save_weights: int = 0
    log: str = ""


def _count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text):
        raise click.BadParameter(f"{text!r} is not a whole number.")
    return int(text)


def _port(text: str) -> int | None:
    return None if text in ("-1", "0") else _count(text)


def _gpu(text: str) -> str:
    """The first GPU is also what a Darknet built for the CPU is given."""
    first, *others = text.split(",")
    if list(map(_count, others)):
        warn(f"only one GPU can be used, so it is number {first}.")
    return {"-1": "cpu", "0": "auto"}.get(first) or f"cuda:{_count(first)}"


# How each flag's value is read, or None for a switch.
_FLAGS: dict[str, Callable[[str], Any] | None] = {
    **dict.fromkeys(["thresh", "hier", "iou_thresh"], fraction),
    **dict.fromkeys(["dont_show", "ext_output", "save_labels", "letter_box", "map", "clear"]),
    **dict.fromkeys(["out", "out_filename", "json_file_output", "prefix", "log", "host"], str),
    **dict.fromkeys(["json_port", "mjpeg_port"], _port),
    **dict.fromkeys(["c", "t", "time_limit_sec", "points", "mAP_epochs", "save_weights"], _count),
    **dict.fromkeys(["num_of_clusters", "width", "height"], _count),
    **dict.fromkeys(["i", "gpus"], _gpu),
    "nogpu": None,
}
# These change only how much Darknet says, and in what colour.
_PASSED_OVER = ("verbose", "trace", "colour", "color", "nocolour", "nocolor", "show_details")
_REFUSED = {
    "http_post_host": "Pipe the records of 'yolocli video' to curl.",
    "show": "'yolocli anchors --plot' draws the clusters.",
    **dict.fromkeys(["benchmark", "benchmark_layers", "dontdraw_bbox", "avgframes", "s"], ""),
    "skip_classes": "'yolocli detect --classes' keeps only some.",
    **dict.fromkeys(["chart", "random"], ""),
}


def _bare(word: str) -> str:
    """hank-ai's fork reads a word without its punctuation and letter case, so -dontshow works."""
    return re.sub("[-_]", "", word).lower()


_SPELLINGS = {
    **{_bare(name): name for name in (*_FLAGS, *_PASSED_OVER, *_REFUSED, "show_imgs")},
    "noshow": "dont_show",
    "threshold": "thresh",
    "camera": "c",
}


class Command(NamedTuple):
    handler: str
    arguments: str
    # A `detector` command takes every flag, and passes over those of the others, as Darknet does.
    flags: Sequence[str] = tuple(_FLAGS)
    thresh: float = 0.25


_SIMPLE = ("thresh", "dont_show", "i", "nogpu", "gpus", "log")
COMMANDS = {
    "detect": Command("images.detect", "CFG WEIGHTS [IMAGE]", (*_SIMPLE, "ext_output"), 0.24),
    "detector test": Command("images.detector_test", "DATA CFG WEIGHTS [IMAGE]"),
    "detector demo": Command("demo.demo", "DATA CFG WEIGHTS [VIDEO]"),
    "detector map": Command("scoring.mean_average_precision", "DATA CFG WEIGHTS"),
    "detector valid": Command("valid.valid", "DATA CFG WEIGHTS"),
    "detector recall": Command("recall.recall", "DATA CFG WEIGHTS"),
    "detector calc_anchors": Command("anchors.calc_anchors", "DATA [CFG] [WEIGHTS]"),
    "detector train": Command("training.train", "DATA CFG [WEIGHTS]"),
    "yolo test": Command("images.yolo_test", "CFG WEIGHTS [IMAGE]", _SIMPLE, 0.2),
    "classify": Command("classifier.classify", "CFG WEIGHTS [IMAGE]", _SIMPLE),
    "classifier predict": Command("classifier.predict", "DATA CFG WEIGHTS [IMAGE]"),
    "classifier valid": Command("classifier.valid", "DATA CFG WEIGHTS"),
    "partial": Command("partial.partial", "CFG WEIGHTS OUT N", ("i", "nogpu", "log")),
}
_FIELDS = {"IMAGE": "source", "VIDEO": "source", "N": "layers", "i": "device", "gpus": "device"}


def parse(line: Sequence[str]) -> tuple[Command, Call]:
    # A script saved with CRLF leaves a CR on its last word.
    words, flags = _take_flags([word.removesuffix("\r") for word in line if word != "\r"])
    length = 2 if words[:1] in (["detector"], ["classifier"], ["yolo"]) else 1
    name, given = " ".join(words[:length]), words[length:]
    name = next((known for known in COMMANDS if _bare(known) == _bare(name)), name)
    if name not in COMMANDS:
        problem = f"'{name}' is not supported." if name else "A command is missing."
        raise click.UsageError(f"{problem} The commands are: {', '.join(COMMANDS)}.")
    command = COMMANDS[name]
    if stray := next((flag for flag in flags if flag not in command.flags), None):
        raise click.UsageError(f"'{name}' does not take -{stray}.")
    expected = command.arguments.split()
    if not sum(word[0] != "[" for word in expected) <= len(given) <= len(expected):
        raise click.UsageError(f"'{name}' takes {command.arguments}.")

    values: dict[str, Any] = {"thresh": command.thresh}
    if flags.pop("nogpu", False):
        flags["i"] = "cpu"
    for key, value in (*flags.items(), *zip(expected, given, strict=False)):
        key = key.strip("[]")
        values[_FIELDS.get(key, key.lower())] = _count(value) if key == "N" else value
    return command, Call(**values)


def _take_flags(line: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """Flags can stand anywhere. Of a repeated one, the first counts (find_int_arg)."""
    words, flags, rest = [], dict[str, Any](), iter(line)
    for word in rest:
        name = _SPELLINGS.get(_bare(word))
        if not word.startswith("-") or word == "-":
            words.append(word)
        elif name in _PASSED_OVER:
            continue
        elif name == "show_imgs":
            warn(f"{word} saves no pictures. 'yolocli check --draw' draws the labels.")
        elif name in _REFUSED:
            raise click.UsageError(f"{word} is not supported. {_REFUSED[name]}".strip())
        elif name is None:
            hint = suggestion(word, [f"-{flag}" for flag in _FLAGS])
            raise click.UsageError(f"{word} is not one of Darknet's flags.{hint}")
        elif (read := _FLAGS[name]) is None:
            flags[name] = True
        elif (value := next(rest, None)) is None:
            raise click.UsageError(f"{word} needs a value.")
        else:
            try:
                flags.setdefault(name, read(value))
            except click.BadParameter as error:
                raise click.BadParameter(error.message, param_hint=word) from None
    return words, flags
