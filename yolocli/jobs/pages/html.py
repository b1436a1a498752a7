"""The parts that pages are made of. Every string is escaped, unless it is already `Html`."""

import base64
import hashlib
import io
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

import numpy as np
from PIL import Image

from yolocli.core.text import printable
from yolocli.media.images import Pixels

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Html(str):
    """Markup that this module has made."""


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """Make an element. In an attribute's name, `class_` is class and `data_kind` is data-kind."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_text(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    end = "" if name in ("img", "meta", "link") else f"</{name}>"
    return Html(f"<{name}{pairs}>{''.join(map(_text, children))}{end}")


def _text(value: object) -> str:
    match value:
        case Html():
            return value
        case None:
            return "-"
        case float():
            return f"{value:.3f}"
        case int():
            return f"{value:,}"
    return escape(printable(str(value)))


def section(title: str, *children: object) -> Html:
    return tag("section", tag("h2", title), *children)


def table(
    heading: Sequence[object], rows: Iterable[Sequence[object]], class_: str | None = None
) -> Html:
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    head = tag("tr", *(tag("th", cell) for cell in heading))
    return tag(
        "div", tag("table", tag("thead", head), tag("tbody", *body), class_=class_), class_="wide"
    )


def figures(values: dict[str, object]) -> Html:
    tiles = (tag("div", tag("dd", value), tag("dt", name)) for name, value in values.items())
    return tag("dl", *tiles, class_="figures")


def bar(share: float) -> Html:
    return tag("meter", value=f"{share:.3f}")


def picture(pixels: Pixels, description: str, chart: bool = False) -> Html:
    stream, image = io.BytesIO(), Image.fromarray(np.ascontiguousarray(pixels))
    kind = "png" if chart else "jpeg"
    (image.quantize(64, Image.Quantize.FASTOCTREE) if chart else image).save(
        stream, kind, quality=80
    )
    source = Html(f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}")
    return tag("img", src=source, alt=description, class_="chart" if chart else None)


def page(title: str, *parts: object) -> bytes:
    """The policy lets the page run its own script, and load nothing."""
    style, script = (
        Html((files(__package__) / f"page.{kind}").read_text("utf-8")) for kind in ("css", "js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"{_POLICY}; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width"),
        tag("link", rel="icon", href="data:,"),
        tag("title", title),
        tag("style", style),
    )
    body = tag("body", tag("h1", title), *parts, tag("script", script))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n".encode()
