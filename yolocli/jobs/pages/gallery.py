"""Thumbnails that a reader can filter by class and by kind."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from yolocli.core.cores import usable_cores
from yolocli.core.errors import YoloError
from yolocli.core.parallel import ordered_map
from yolocli.datasets.dataset import LabeledImage
from yolocli.jobs.pages.html import Html, picture, tag
from yolocli.media.callouts import Mark, thumbnail
from yolocli.media.images import read_image

MOST_CARDS = 1000
_SIDE = 200


class Card(NamedTuple):
    images: Sequence[LabeledImage]
    marks: Sequence[Mark]
    kind: str
    classes: Sequence[int]
    caption: str
    cell: str | None = None  # In a confusion matrix.


def gallery(
    cards: Sequence[Card], names: Sequence[str], legend: str, most: int = MOST_CARDS
) -> Html:
    """Show the cards in order. Of too many, each kind and class keeps its first ones."""
    if not cards:
        return tag("p", "There are none.")
    seen, ranks = Counter[Hashable](), []
    for card in cards:
        ranks.append(seen[key := (card.kind, card.cell or (card.classes[:1] and card.classes[0]))])
        seen[key] += 1
    by_rank = sorted(range(len(cards)), key=ranks.__getitem__)
    shown = [cards[number] for number in sorted(by_rank[: max(most, ranks.count(0))])]
    classes = sorted({n for card in shown for n in card.classes}, key=names.__getitem__)
    kinds = dict.fromkeys(card.kind for card in shown)
    controls = tag(
        "div",
        _choice("class", {str(n): names[n] for n in classes}),
        _choice("kind", {kind: kind.replace("_", " ") for kind in kinds}),
        tag("button", "Clear", type="button"),
        tag("output"),
        class_="controls",
    )
    if len(shown) < len(cards):
        legend += f" The page holds {len(shown):,} of {len(cards):,}, with some of each sort."
    return tag(
        "div",
        tag("p", legend),
        controls,
        tag("div", *_figures(shown), class_="cards"),
        class_="gallery",
    )


def _choice(name: str, options: dict[str, str]) -> Html:
    listed = (tag("option", text, value=value) for value, text in ({"": "all"} | options).items())
    return tag("label", f"{name.capitalize()} ", tag("select", *listed, name=name))


def _figures(cards: Sequence[Card]) -> list[Html]:
    """Each image is decoded once, however many cards show it."""
    wanted = defaultdict(list)
    for number, card in enumerate(cards):
        for image in card.images:
            wanted[image.path, image.extent].append(number)

    def cut(key: tuple[str | None, tuple[int, int] | None]) -> dict[tuple[int, str | None], Html]:
        path, extent = key
        try:
            pixels = read_image(path, least=4 * _SIDE) if path else None
        except YoloError:
            pixels = None
        if pixels is None or not extent:
            return {}
        zoom = pixels.shape[1] / extent[0]
        return {
            (n, path): picture(thumbnail(pixels, zoom, cards[n].marks, _SIDE), cards[n].caption)
            for n in wanted[key]
        }

    made = {
        key: html for part in ordered_map(cut, wanted, usable_cores()) for key, html in part.items()
    }
    return [
        tag(
            "figure",
            tag("div", *(made.get((number, image.path), "") for image in card.images)),
            tag(
                "figcaption",
                tag("b", card.caption),
                *(tag("small", image.path or image.where) for image in card.images),
            ),
            data_kind=card.kind,
            data_classes=" ".join(map(str, card.classes)),
            data_cell=card.cell,
        )
        for number, card in enumerate(cards)
    ]
