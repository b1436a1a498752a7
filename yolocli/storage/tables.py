"""Reading CSV files as spreadsheets save them."""

import csv
import os
import re
from collections.abc import Iterator
from itertools import chain, filterfalse

from yolocli.core.errors import Location, YoloError
from yolocli.storage.files import reporting
from yolocli.storage.text_files import MAX_LINE

_SEPARATORS = ",;\t"
_BEFORE_HEADING = re.compile(r'\s*("?sep=."?\s*)?')  # A blank line, or Excel's hint.


def heading_of(start: str) -> list[str]:
    """Return the names of the columns, in lower case, from the start of a file's text."""
    line = next(filterfalse(_BEFORE_HEADING.fullmatch, start.splitlines()), "")
    return [name.strip('" ').lower() for name in re.split(f"[{_SEPARATORS}]", line)]


def table_rows(path: str, limit: int) -> Iterator[tuple[Location, dict[str, str]]]:
    """Yield each row that is not blank, by the lower-case names of its columns."""
    with reporting(path), open(path, encoding="utf-8-sig", newline="") as stream:
        if (size := os.fstat(stream.fileno()).st_size) > limit:
            raise YoloError(f"{size:,} bytes is over the limit of {limit:,} for labels.", path)
        try:
            lines = iter(lambda: stream.readline(MAX_LINE), "")
            blank, first = next(
                ((n, line) for n, line in enumerate(lines) if not _BEFORE_HEADING.fullmatch(line)),
                (0, ""),
            )
            if "\0" in first:
                raise UnicodeError
            separator = max(_SEPARATORS, key=first.count)
            reader = csv.reader(chain([first], lines), delimiter=separator, skipinitialspace=True)
            heading = [name.strip().lower() for name in next(reader, [])]
            for row in reader:
                where, cells = Location(path, blank + reader.line_num), [c.strip() for c in row]
                if any(cells[len(heading) :]) or (any(cells) and len(cells) < len(heading)):
                    raise YoloError(
                        f"found {len(cells)} cells, under {len(heading)} headings.", where
                    )
                if any(cells):
                    yield where, dict(zip(heading, cells, strict=False))
        except UnicodeError:
            raise YoloError("this is not UTF-8. Save the file as UTF-8 text.", path) from None
        except csv.Error as error:
            raise YoloError(f"not valid CSV: {error}.", Location(path, reader.line_num)) from None
