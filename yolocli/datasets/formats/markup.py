"""JSON and XML, as label files hold them."""

import json
import re
from functools import cache
from html import escape
from typing import Any

from yolocli.core.errors import Location, YoloError

# What goes wrong when parsed JSON has another shape than it should.
FAULTS = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError)
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def parse_json(data: bytes, path: str, first_line: int = 1) -> Any:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON at column {error.colno}: {error.msg}."
        raise YoloError(problem, Location(path, first_line + error.lineno - 1)) from None
    except UnicodeDecodeError:
        raise YoloError("this is not UTF-8. Save the file as UTF-8 text.", path) from None
    except (RecursionError, ValueError) as error:
        raise YoloError(f"not usable JSON: {error}.", path) from None


def entry_error(error: Exception, part: str, entry: object, path: str | Location) -> YoloError:
    reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
    shown = "" if entry is None else f"\nIt is: {json.dumps(entry)[:200]}"
    return YoloError(f"cannot read {part}: {reason}.{shown}", path)


def parse_xml(data: bytes, path: str) -> Any:
    etree, parser = _xml()
    try:
        root = etree.fromstring(data.lstrip(b" \t\r\n") if b"<?xml" in data[:99] else data, parser)
    except etree.XMLSyntaxError as error:
        raise YoloError(f"not valid XML: {error.msg}.", Location(path, error.lineno or 1)) from None
    if b"<!ENTITY" in data or (b"\0" in data and next(root.iter(etree.Entity), None) is not None):
        raise YoloError("it declares XML entities, which are not read. Write the text out.", path)
    return root


@cache
def _xml() -> tuple[Any, Any]:
    """Writing needs no parser, and JSON no XML, so the library is loaded late."""
    from lxml import etree

    return etree, etree.XMLParser(
        resolve_entities=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        remove_blank_text=True,
        collect_ids=False,
    )


def xml_text(text: str, quote: bool = False) -> str:
    if text.isalnum():
        return text
    if _NOT_IN_XML.search(text):
        raise YoloError(f"{text!r} has characters that XML cannot hold. Rename it.")
    return escape(text, quote)
