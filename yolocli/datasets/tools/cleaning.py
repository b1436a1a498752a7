"""Leaving out of a new copy what `check` would complain of."""

from contextlib import closing

from yolocli.core.cores import usable_cores
from yolocli.core.errors import YoloError, counted, some
from yolocli.core.observer import counted_through, note
from yolocli.core.parallel import ordered_map
from yolocli.datasets.dataset import Dataset, LabeledImage
from yolocli.datasets.reading import forget_others
from yolocli.datasets.tools.check import repeated
from yolocli.media.images import read_image


def drop_repeats(dataset: Dataset) -> None:
    dropped = 0
    for image in dataset.images:
        repeats = set(repeated(image))
        image.labels = [label for n, label in enumerate(image.labels) if n not in repeats]
        dropped += len(repeats)
    if dropped:
        note(f"Left out {counted(dropped, 'repeated box')}.")


def drop_unreadable(dataset: Dataset) -> None:
    """Decode every image. One that is missing goes too, unless they all are."""
    everything = dataset.images
    if not any(image.path for image in everything):
        raise YoloError("--drop-unreadable needs the images. Say where they are with --images.")
    with closing(ordered_map(_is_readable, everything, usable_cores())) as outcomes:
        flags = list(counted_through(outcomes, len(everything)))
    dataset.images = [image for image, flag in zip(everything, flags, strict=True) if flag]
    forget_others(dataset, everything)
    lost = [i.path or i.where for i, flag in zip(everything, flags, strict=True) if not flag]
    if lost:
        note(f"Left out {counted(len(lost), 'unreadable image')}: {some(lost, 5)}.")


def _is_readable(image: LabeledImage) -> bool:
    try:
        return bool(image.path and read_image(image.path, least=1).size)
    except YoloError:
        return False
