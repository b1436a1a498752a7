"""A model's mistakes, drawn on their images."""

from collections.abc import Sequence

from yolocli.media.callouts import GREEN, RED, YELLOW, Mark, with_callouts
from yolocli.media.images import Pixels, read_image
from yolocli.metrics.mistakes import Outcome, caption


def marks_of(outcome: Outcome) -> list[Mark]:
    """A hit is green. Any other detection is red, and the label that it concerns is yellow."""
    is_hit = outcome.kind == "hit"
    boxes = (outcome.box, GREEN if is_hit else RED), (None if is_hit else outcome.label_box, YELLOW)
    return [Mark(box, colour) for box, colour in boxes if box]


def draw_mistakes(path: str, outcomes: Sequence[Outcome], names: Sequence[str]) -> Pixels:
    """Only the mistakes get captions, the gravest first."""
    marks = [
        marks_of(each)[0]._replace(caption="" if each.kind == "hit" else caption(each, names))
        for each in sorted(outcomes, key=lambda each: -each.gravity)
    ]
    return with_callouts(read_image(path), marks)
