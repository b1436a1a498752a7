"""The base of every function's result."""

from dataclasses import dataclass, fields
from typing import Any

from yolocli.core.scratch import shown

# The metadata of a field that the JSON has only if it is not None.
OPTIONAL = {"optional": True}


@dataclass(frozen=True)
class Report:
    """A result whose fields are its command's JSON."""

    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints as JSON. A field such as `from_` loses its underscore."""
        own = type(self).__annotations__  # These come before the fields that it inherits.
        return {
            each.name.removesuffix("_"): _plain(value)
            for each in sorted(fields(self), key=lambda each: each.name not in own)
            if (value := getattr(self, each.name)) is not None or each.metadata != OPTIONAL
        }


def _plain(value: object) -> object:
    match value:
        case Report():
            return value.to_dict()
        case str():
            return shown(value)
        case list() | tuple():
            return list(map(_plain, value))
        case dict():
            return {key: _plain(item) for key, item in value.items()}
    return value
