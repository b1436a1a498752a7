"""Errors and warnings that a user can cause, each with the place it concerns."""

import os
import warnings
from collections.abc import Collection, Sequence
from importlib.util import find_spec
from numbers import Integral, Real
from typing import NamedTuple

from yolocli.core.scratch import shown

StrPath = str | os.PathLike[str]
# A warning points at the first line outside this folder, which is the user's own.
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Location(NamedTuple):
    """A file, and a line in it counted from 1."""

    path: StrPath
    line: int

    def __str__(self) -> str:
        return f"{os.fspath(self.path)}:{self.line}"


def _placed(message: str, where: Location | StrPath | None) -> str:
    return shown(message if where is None else f"{where}: {message}")


class YoloError(Exception):
    """Bad input or a missing resource. The message says where, what, and the way out."""

    def __init__(self, message: str, where: Location | StrPath | None = None) -> None:
        super().__init__(_placed(message, where))
        self.problem = message
        self.where = where


class UsageError(YoloError):
    """Arguments that are wrong, or that do not go together, whatever the files hold."""


class YoloWarning(UserWarning):
    """Something that the user should know, but that does not stop the work."""


def warn(message: str, where: Location | StrPath | None = None) -> None:
    warnings.warn(_placed(message, where), YoloWarning, skip_file_prefixes=(_PACKAGE,))


def require_extra(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise YoloError(
            f"this needs {module}, which is not installed.\n"
            f"Run pip install '.[{extra}]' in a clone, or pip install {module}."
        )


def check_choice(name: str, value: object, choices: Collection[str | None]) -> None:
    if value not in list(choices):
        listed = " or ".join(repr(choice) for choice in choices if choice)
        raise UsageError(f"{name} must be {listed}, not {value!r}.")


def check_number(name: str, value: object, low: float, high: float = 1e9) -> None:
    """Refuse a value that is given, and not in this range. If `low` is whole, it must be too."""
    kind, noun = (Integral, "a whole number") if isinstance(low, int) else (Real, "a number")
    if value is not None and not (isinstance(value, kind) and low <= float(value) <= high):
        limit = f" to {high:,}" if high not in (1e9, float("inf")) else " up"
        raise UsageError(f"{name} must be {noun} from {low:g}{limit}, not {value!r}.")


def check_share(name: str, value: float | None) -> None:
    check_number(name, value, 0.0, 1)
    if value in (0, 1):
        raise UsageError(f"{name} must be above 0 and below 1.")


def counted(count: int, noun: str) -> str:
    """Write "1 box" or "2 boxes"."""
    plural = noun + ("es" if noun.endswith(("s", "x")) else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def some(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (", ..." if names[most:] else "")


def suggestion(word: str, choices: list[str]) -> str:
    """Return " Did you mean ...?" if one of `choices` is close to `word`, else nothing."""
    from difflib import get_close_matches

    close = get_close_matches(word, choices, n=1, cutoff=0.7)
    return f" Did you mean {close[0]}?" if close else ""
