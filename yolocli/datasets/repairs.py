"""Settling an image's size, and mending boxes that do not fit it."""

from itertools import chain

from yolocli.core.errors import YoloError
from yolocli.core.forks import spread
from yolocli.datasets.dataset import Label, LabeledImage, label_of
from yolocli.datasets.findings import Finding
from yolocli.media.headers import plain_jpeg_size, read_header

# Six decimals move an edge by up to this share of the image, which is no fault.
_ROUNDING = 2e-6


def settle_sizes(images: list[LabeledImage], findings: list[Finding]) -> None:
    """Take each size from the image's header, and bring the labels into its pixels."""
    headers = chain.from_iterable(spread(lambda share: list(map(_header, share)), images))
    for image, header in zip(images, headers, strict=True):
        if isinstance(header, Finding):
            findings.append(header)
        elif header:
            _settle_size(image, *header, findings)


def _header(image: LabeledImage) -> tuple[tuple[int, int], int] | Finding | None:
    """Return the size and orientation, or None if the labels are right about them already."""
    assert image.path
    if size := plain_jpeg_size(image.path):
        return None if size == image.size else (size, 1)
    try:
        return read_header(image.path)
    except YoloError as error:
        return Finding.of("unreadable", error)


def _settle_size(
    image: LabeledImage, size: tuple[int, int], orientation: int, findings: list[Finding]
) -> None:
    stated = image.size
    to_pixels(image, size)
    if orientation == 1 and not stated:
        return
    if orientation > 4 and not _fit(image.labels, size) and _fit(image.labels, size[::-1]):
        image.labels = [_turned(label, size, orientation) for label in image.labels]
        findings.append(Finding("turned", image.where))
        return
    if orientation > 1 and stated != size:
        findings.append(Finding("exif", image.where))
    if stated in (None, size) or (orientation > 4 and stated == size[::-1]):
        return

    assert stated
    detail = "it says {}x{}, and the image is {}x{}".format(*stated, *size)
    resized = abs(stated[0] * size[1] - stated[1] * size[0]) <= max(*stated, *size)
    if _fit(image.labels, stated) and (resized or not _fit(image.labels, size)):
        if stated == size[::-1]:
            problem = (
                f"{detail}, so it was turned after labelling. Turn it back, or label it again."
            )
            findings.append(Finding("invalid", image.where, 0, problem))
            return
        _scale(image, size[0] / stated[0], size[1] / stated[1])
        detail += "; the boxes were scaled to it"
    findings.append(Finding("size", image.where, 0, detail))


def to_pixels(image: LabeledImage, size: tuple[int, int]) -> None:
    image.size = size
    if image.fractional:
        _scale(image, *size)
        image.fractional = False


def swap_reversed(image: LabeledImage, findings: list[Finding]) -> None:
    for index, label in enumerate(image.labels):
        if label[1] > label[3] or label[2] > label[4]:
            (x1, x2), (y1, y2) = sorted((label.x1, label.x2)), sorted((label.y1, label.y2))
            image.labels[index] = label.moved(x1, y1, x2, y2)
            findings.append(Finding("reversed", image.where, label.line))


def repair_boxes(image: LabeledImage, findings: list[Finding]) -> None:
    """Swap reversed corners, clip to the image, and drop what has no area."""
    width, height = image.extent or (float("inf"),) * 2
    labels = image.labels
    if all(0 <= box[1] < box[3] <= width and 0 <= box[2] < box[4] <= height for box in labels):
        return

    swap_reversed(image, findings)
    slack_x, slack_y = (_ROUNDING * side for side in image.extent or (0, 0))
    image.labels = []
    for label in labels:
        x1, y1, x2, y2 = label[1:5]
        mended = label.moved(max(x1, 0), max(y1, 0), min(x2, width), min(y2, height))
        if mended.x1 >= mended.x2 or mended.y1 >= mended.y2:
            findings.append(Finding("empty", image.where, label.line))
            continue
        image.labels.append(mended)
        if max(-x1, x2 - width) > slack_x or max(-y1, y2 - height) > slack_y:
            findings.append(Finding("clipped", image.where, label.line))


def _scale(image: LabeledImage, x: float, y: float) -> None:
    # A stated area no longer holds, so only the class, score and flags are passed on.
    image.labels = [
        label_of((b[0], b[1] * x, b[2] * y, b[3] * x, b[4] * y, *b[5:11], None, b[12]))
        for b in image.labels
    ]


def _fit(labels: list[Label], size: tuple[int, ...]) -> bool:
    """Tell whether the boxes are inside, give or take the pixel that some tools add."""
    return all(box.x2 <= size[0] + 1 and box.y2 <= size[1] + 1 for box in labels)


def _turned(label: Label, size: tuple[int, int], orientation: int) -> Label:
    """Move a box from an image that is stored on its side to the upright one."""
    x1, y1, x2, y2 = label.y1, label.x1, label.y2, label.x2
    if orientation in (6, 7):
        x1, x2 = size[0] - x2, size[0] - x1
    if orientation in (7, 8):
        y1, y2 = size[1] - y2, size[1] - y1
    return label.moved(x1, y1, x2, y2)


def refuse_fractions(image: LabeledImage, findings: list[Finding]) -> None:
    """Catch Darknet's numbers in a format that holds pixels."""
    labels = image.labels
    if (
        labels
        and not image.fractional
        and all(0 < box.x2 < 1 and 0 < box.y2 <= 1 for box in labels)
    ):
        problem = "the boxes look like fractions of the image, but this format holds pixels."
        findings.append(Finding("invalid", image.where, labels[0].line, problem))
