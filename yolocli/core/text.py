"""Users' text made safe for a terminal or a spreadsheet, and set in columns."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from yolocli.core.scratch import shown

# Control characters, line separators, direction overrides, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], shown(text))


def columns(text: str) -> int:
    """Count the terminal cells that `text` takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def format_row(cells: Iterable[str], widths: Iterable[int], align: str) -> str:
    """Pad printable cells into a line. `align` has a < or > for each."""
    padded = []
    for cell, width, side in zip(cells, widths, align, strict=True):
        gap = " " * (width - columns(cell))
        padded.append(cell + gap if side == "<" else gap + cell)
    return "  ".join(padded).rstrip() + "\n"


def format_table(rows: Iterable[Sequence[object]], align: str) -> str:
    """Set rows in columns. Whole numbers get commas between their thousands."""
    texts = [[f"{c:,}" if type(c) is int else printable(str(c)) for c in row] for row in rows]
    widths = [max(map(columns, column)) for column in zip(*texts, strict=True)]
    return "".join(format_row(row, widths, align) for row in texts)


def defused(text: str, prefix: str) -> str:
    """Put `prefix` before a cell that a spreadsheet would run as a formula."""
    return prefix + text if text.startswith(_FORMULA_STARTS) else text


def restored(cell: str) -> str:
    """Take off the apostrophe that `defused` put before a name."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def csv_line(cells: Sequence[object]) -> str:
    # Written with its default CRLF, the csv module quotes both characters wherever they occur.
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().removesuffix("\r\n") + "\n"
