"""The label formats. Each is a module here with a `FORMAT`, and a line in `FORMATS`."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from yolocli.datasets.formats.base import LabelFormat


class Kind(NamedTuple):
    """What is known of a format without importing its module, and the libraries that that needs."""

    suffix: str
    per_image: bool = True  # Otherwise one file holds many images.
    uses: str = "read convert detect"
    # Scripts export such files beside a dataset's real labels, so any others there come first.
    yields: bool = False


FORMATS = {
    "darknet": Kind(".txt"),
    "voc": Kind(".xml"),
    "bbox": Kind(".txt"),
    "coco": Kind(".json", per_image=False),
    "labelme": Kind(".json", yields=True),
    "cvat": Kind(".xml", per_image=False, yields=True),
    "label-studio": Kind(".json", per_image=False, yields=True),
    "tensorflow": Kind(".csv", per_image=False, uses="read convert", yields=True),
    "oid": Kind(".txt", uses="read", yields=True),
    "ultralytics": Kind(".txt", uses="convert"),  # It is read as darknet.
    "darkflow": Kind(".json", uses="detect"),
}
READABLE, WRITABLE, FOR_DETECTIONS = (
    tuple(name for name, kind in FORMATS.items() if use in kind.uses)
    for use in ("read", "convert", "detect")
)
PER_IMAGE = tuple(name for name, kind in FORMATS.items() if kind.per_image)
# Those in which each saved frame of a video can get its labels.
FOR_FRAMES = tuple(name for name in FOR_DETECTIONS if name in READABLE and name in PER_IMAGE)


def label_format(name: str) -> LabelFormat:
    found: LabelFormat = import_module(f"{__name__}.{name.replace('-', '_')}").FORMAT
    return found


def with_suffix(suffix: str) -> list[str]:
    """Name the readable formats whose files end in `suffix`."""
    return [name for name in READABLE if FORMATS[name].suffix == suffix]
