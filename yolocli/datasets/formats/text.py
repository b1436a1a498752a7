"""Numbers and lines, as label files hold them."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from yolocli.core.errors import Location, YoloError
from yolocli.storage.files import read_start, reporting
from yolocli.storage.text_files import MAX_TEXT_BYTES

_SMALL = 2**15
_LARGEST = 1e9
# A quoted cell, with its separators. Quotes inside a class name stay.
_QUOTED = re.compile(
    r"""(?:^|[,;\t]\s*|(?<=[,;\t])|(?<=["'] )|(?<= )(?=["'][-+.\d]+["']))"""
    r"""(["'])(?P<cell>(?:(?!\1).|"")*)\1(?: *[,;\t] *|(?= )|$)"""
)


def read_bytes(path: str, limit: int = MAX_TEXT_BYTES) -> bytes:
    try:
        if len(data := read_start(path, _SMALL)) < _SMALL:
            return data
        with open(path, "rb", buffering=0) as stream:
            if (size := os.fstat(stream.fileno()).st_size) > limit:
                raise YoloError(f"{size:,} bytes is over the limit of {limit:,} for labels.", path)
            return stream.readall()
    except OSError:
        with reporting(path):
            raise


def read_rows(path: str) -> list[tuple[int, str]]:
    """Return the number and text of each line that is neither blank nor a comment."""
    try:
        text = read_bytes(path).decode("utf-8").removeprefix("\ufeff")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise YoloError("this is not UTF-8. Save the file as UTF-8 text.", path)
    return rows_of(text)


def rows_of(text: str) -> list[tuple[int, str]]:
    lines = map(str.strip, text.splitlines())
    if '"' in text or "'" in text:
        lines = map(_unquoted, lines)
    return [(number, line) for number, line in enumerate(lines, 1) if line and line[0] != "#"]


def _unquoted(line: str) -> str:
    """Take off the quotes that a spreadsheet or a script puts around each cell."""
    return _QUOTED.sub(lambda match: f" {match['cell'].replace('""', '"')} ", line).strip()


def fields(line: str, at_least: int) -> list[str]:
    """Cut a line at spaces or semicolons, where commas are decimal, or failing that at commas."""
    if "," not in line and ";" not in line:
        return line.split()
    spaced = line.replace(";", " ").split()
    if len(spaced) >= at_least and not any(field.endswith(",") for field in spaced[: at_least - 1]):
        return spaced
    return re.split(r"[,;\s]+", line.strip(",; "))


def number(text: str | None, what: str, path: str, line: int) -> float:
    """Read a finite number, with a decimal point or comma."""
    try:
        value = float((text or "").strip().strip("\"'").replace(",", "."))
    except ValueError:
        value = math.nan
    if not abs(value) < _LARGEST:
        found = repr(text.strip()[:30]) if text else "nothing"
        raise YoloError(f"expected a number for {what}, found {found}.", Location(path, line))
    return value


def numbers(texts: Sequence[Any], whats: Iterable[str], path: str, line: int) -> list[float]:
    """Read several as `number` does, but quickly when all are plain."""
    try:
        if abs(sum(values := list(map(float, texts)))) < _LARGEST:
            return values
    except TypeError, ValueError:
        pass
    return [number(text, what, path, line) for text, what in zip(texts, whats, strict=False)]


def whole_pixels(low: float, high: float) -> tuple[int, int]:
    """Round two edges, halves up. A span that would vanish gets the pixel that holds its middle."""
    first, last = math.floor(low + 0.5), math.floor(high + 0.5)
    if first < last:
        return first, last
    first = math.floor((low + high) / 2)
    return first, first + 1


def decimals(value: float) -> float:
    """Round away the noise of arithmetic, and give a whole number as an int."""
    if value % 1:
        value = round(value, 6)
    return int(value) if value % 1 == 0 else value


def flag(text: str | None) -> bool:
    return text is not None and text != "0" and text.strip().lower() in ("1", "1.0", "true", "yes")


def hundredths(value: float) -> float:
    return decimals(round(value, 2))
