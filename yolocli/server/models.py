"""The models that are served, and what each makes of one uploaded image."""

import io
import os
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from yolocli.core.errors import StrPath, UsageError, YoloError
from yolocli.core.result import Result
from yolocli.inference.classifier import Classification, Classifier
from yolocli.inference.detector import Detector
from yolocli.media.draw import draw_boxes
from yolocli.media.headers import image_in
from yolocli.media.images import Pixels, jpeg_of, read_image
from yolocli.models.locate import exported_file, locate_model, usual_model
from yolocli.server.refusal import Refusal

type Ready = Detector | Classifier
type Given = Ready | StrPath
type Models = Given | list[Given | tuple[str, Given]] | Mapping[str, Given] | None

_IMAGE = "the image"
_LOWEST = 0.001  # At 0, every box of every class passes, and NMS holds a worker for seconds.
_SHARED = Classifier.__init__.__kwdefaults__ or {}  # The options that a classifier takes.


@dataclass(frozen=True)
class Asked:
    """What a request may choose. None leaves the model's own setting."""

    threshold: float | None = None
    classes: str | None = None
    top: int | None = None


class Served:
    """A model that is ready, in its forms for an idle machine and for a busy one."""

    def __init__(self, name: str, model: Ready) -> None:
        self.name, self.is_detector, self.names = name, isinstance(model, Detector), model.names
        self._crowded: Ready
        self._crowded, self.workers = model.in_a_crowd()
        self._alone, self.device = copy(model), model.device
        self.threshold = model.threshold if isinstance(model, Detector) else 0
        for crowded in False, True:  # The first image pays for opening the runtime.
            self.run(np.zeros((32, 32, 3), np.uint8), Asked(), crowded)

    def run(self, pixels: Pixels, asked: Asked, crowded: bool) -> Result | Classification:
        model = copy(self._crowded if crowded else self._alone)
        if isinstance(model, Classifier):
            model.top = asked.top or model.top
            return model.classify(pixels)
        if asked.threshold is not None:
            least = max(asked.threshold, _LOWEST)
            own = {number: max(value, least) for number, value in model.class_thresholds.items()}
            model.threshold, model.class_thresholds = least, own
        if asked.classes:
            model.classes = asked.classes
        return model.detect(pixels)


def open_models(models: Models, options: dict[str, Any]) -> dict[str, Served]:
    """Name each model by its file's stem, unless they come with names."""
    if not isinstance(models, Mapping):
        given = models if isinstance(models, list) else [models]
        listed = [each or usual_model() for each in given] or [usual_model()]
        models = dict(
            each if isinstance(each, tuple) else (_name_of(each), each) for each in listed
        )
        if len(models) < len(listed):
            raise UsageError("two models have the same name. Give them others, as -m NAME=MODEL.")
    if len(models) > 1 and (options.get("weights") or options.get("names")):
        raise UsageError("--weights and --names are for one model. Put each one's beside its cfg.")
    if len({name.casefold() for name in models}) < len(models):
        raise UsageError("two models' names differ only in letter case, which a URL may lose.")
    if not models or any(name.lower() in ("", "list") or "/" in name for name in models):
        raise UsageError("each model needs a name that can be part of a URL, and is not 'list'.")
    served = {}
    for name, model in models.items():
        try:
            served[name] = Served(name, _opened(model, options))
        except YoloError as error:
            if error.where or len(models) == 1:
                raise
            raise type(error)(error.problem, name) from None
    return served


def _name_of(model: Ready | StrPath) -> str:
    if isinstance(model, Detector | Classifier):
        return model.model.path.stem
    return Path(model).stem if os.path.isfile(model) else os.fspath(model)


def _opened(model: Ready | StrPath, options: dict[str, Any]) -> Ready:
    if isinstance(model, Detector | Classifier):
        return model
    weights = options.get("weights")
    if exported_file(model) or not locate_model(model, weights).network(quiet=True).is_classifier:
        return Detector(model, **{key: value for key, value in options.items() if key != "top"})
    return Classifier(model, **{key: options[key] for key in _SHARED if key in options})


def decoded(data: bytes, most_pixels: int) -> Pixels:
    """The header is read first, so that a small file cannot unfold into gigabytes."""
    try:
        with image_in(io.BytesIO(data), _IMAGE) as image:
            width, height = image.size
        if width * height > most_pixels:
            raise Refusal(413, f"{width}x{height} is over the limit of {most_pixels:,} pixels.")
        return read_image(_IMAGE, data)
    except YoloError as error:
        is_huge = "limit of" in error.problem  # As yolocli and Pillow both put it.
        raise Refusal(413 if is_huge else 400, error.problem) from None


def drawn(pixels: Pixels, result: Result) -> bytes:
    return jpeg_of(draw_boxes(pixels, result.boxes, result.names))
