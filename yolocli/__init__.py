"""Run Darknet/YOLO models on ONNX Runtime, with Darknet's boxes."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from yolocli.core.errors import YoloError as YoloError
    from yolocli.core.errors import YoloWarning as YoloWarning
    from yolocli.core.observer import Observer as Observer
    from yolocli.core.observer import Progress as Progress
    from yolocli.core.result import Detection as Detection
    from yolocli.core.result import Result as Result
    from yolocli.datasets.dataset import Dataset as Dataset
    from yolocli.datasets.dataset import Label as Label
    from yolocli.datasets.dataset import LabeledImage as LabeledImage
    from yolocli.datasets.reading import read_dataset as read_dataset
    from yolocli.datasets.source import DatasetSource as DatasetSource
    from yolocli.datasets.tools.anchors import fit_anchors as fit_anchors
    from yolocli.datasets.tools.convert import write_dataset as write_dataset
    from yolocli.datasets.tools.split import split_dataset as split_dataset
    from yolocli.inference.classifier import Classification as Classification
    from yolocli.inference.classifier import Classifier as Classifier
    from yolocli.inference.cluster.driver import ClusterDetector as ClusterDetector
    from yolocli.inference.detector import Detector as Detector
    from yolocli.jobs.check import check_dataset as check_dataset
    from yolocli.jobs.classify import classify_files as classify_files
    from yolocli.jobs.describe import describe_model as describe_model
    from yolocli.jobs.detect.job import detect_files as detect_files
    from yolocli.jobs.evaluate.job import compare as compare
    from yolocli.jobs.evaluate.job import evaluate as evaluate
    from yolocli.jobs.export.job import export as export
    from yolocli.jobs.track.job import track as track
    from yolocli.jobs.train import train as train
    from yolocli.jobs.video.grid import draw_grid as draw_grid
    from yolocli.jobs.video.job import detect_video as detect_video
    from yolocli.jobs.video.job import process_video as process_video
    from yolocli.media.draw import draw as draw
    from yolocli.models.listing import download_models as download_models
    from yolocli.models.listing import list_models as list_models
    from yolocli.server.start import serve as serve
    from yolocli.tracking.counting import Event as Event
    from yolocli.tracking.regions import Line as Line
    from yolocli.tracking.regions import Zone as Zone
    from yolocli.tracking.tracker import TrackedResult as TrackedResult
    from yolocli.tracking.tracker import Tracker as Tracker

__version__ = "0.2.0"

# Each name loads on first use, so that a program pays only for the libraries that it needs.
_HOMES = {
    "YoloError": "core.errors",
    "YoloWarning": "core.errors",
    "Observer": "core.observer",
    "Progress": "core.observer",
    "Detection": "core.result",
    "Result": "core.result",
    "Dataset": "datasets.dataset",
    "Label": "datasets.dataset",
    "LabeledImage": "datasets.dataset",
    "DatasetSource": "datasets.source",
    "read_dataset": "datasets.reading",
    "fit_anchors": "datasets.tools.anchors",
    "check_dataset": "jobs.check",
    "write_dataset": "datasets.tools.convert",
    "split_dataset": "datasets.tools.split",
    "ClusterDetector": "inference.cluster.driver",
    "Detector": "inference.detector",
    "Classifier": "inference.classifier",
    "Classification": "inference.classifier",
    "classify_files": "jobs.classify",
    "describe_model": "jobs.describe",
    "detect_files": "jobs.detect.job",
    "evaluate": "jobs.evaluate.job",
    "compare": "jobs.evaluate.job",
    "export": "jobs.export.job",
    "train": "jobs.train",
    "detect_video": "jobs.video.job",
    "process_video": "jobs.video.job",
    "draw_grid": "jobs.video.grid",
    "track": "jobs.track.job",
    "Tracker": "tracking.tracker",
    "TrackedResult": "tracking.tracker",
    "Event": "tracking.counting",
    "Line": "tracking.regions",
    "Zone": "tracking.regions",
    "serve": "server.start",
    "draw": "media.draw",
    "download_models": "models.listing",
    "list_models": "models.listing",
}
__all__ = ["__version__"]
__all__ += _HOMES


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # Otherwise a type checker would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
