"""What there is to know about a model, without running it."""

from dataclasses import dataclass, field

from yolocli.core.errors import StrPath, YoloError
from yolocli.core.observer import failure
from yolocli.core.report import Report
from yolocli.core.sizes import Size, as_size
from yolocli.engines.probe import DeviceStatus, probe_devices
from yolocli.models.locate import ModelFiles, exported_file, locate_model
from yolocli.models.opening import open_model
from yolocli.network.graph import Network
from yolocli.network.weights import Weights


@dataclass(frozen=True)
class LayerInfo(Report):
    index: int
    type: str
    line: int
    detail: str
    output: dict[str, int]  # Its channels, height and width.
    parameters: int
    bflops: float


@dataclass(frozen=True)
class ModelInfo(Report):
    width: int
    height: int
    channels: int = field(repr=False)
    resize: str = field(repr=False)
    classes: int | None  # None for a backbone.
    names: tuple[str, ...] | None = field(repr=False)
    devices: list[DeviceStatus] = field(repr=False)


@dataclass(frozen=True)
class DarknetInfo(ModelInfo):
    cfg: str
    weights: str | None = field(repr=False)
    weights_fit: bool | None
    parameters: int
    bflops: float = field(repr=False)
    layers: list[LayerInfo] = field(repr=False)


@dataclass(frozen=True)
class OnnxInfo(ModelInfo):
    onnx: str
    precision: str
    dynamic_batch: bool


def describe_model(
    model: StrPath | None = None,
    *,
    weights: StrPath | None = None,
    names: StrPath | None = None,
    size: int | Size | None = None,
) -> DarknetInfo | OnnxInfo:
    """Describe a model, and the devices that work here, as `yolocli info` does.

    No weights are downloaded. Weights or names that do not fit are reported to the observer.
    """
    if exported_file(model, weights):
        opened = open_model(model, weights, names, as_size(size))
        own = opened.description
        common = own.width, own.height, own.channels, own.resize, len(own.names), own.names
        return OnnxInfo(
            *common, probe_devices(), str(opened.path), own.precision, opened.takes_batches
        )
    files = locate_model(model, weights, names)
    network = files.network(as_size(size))
    fit = _weights_fit(files, network)
    return DarknetInfo(
        *network.size,
        channels=network.net.channels,
        resize="crop" if network.is_classifier else "letterbox" if network.letterbox else "stretch",
        classes=network.classes,
        names=_names(files, network),
        devices=probe_devices(),
        cfg=str(network.path),
        weights=None if fit is None else str(files.weights),
        weights_fit=fit,
        parameters=network.parameters,
        bflops=sum(network.flops()) / 1e9,
        layers=_layers(network),
    )


def _layers(network: Network) -> list[LayerInfo]:
    return [
        LayerInfo(
            index=node.index,
            type=node.section.name,
            line=node.section.where.line,
            detail=node.summary(),
            output=dict(zip(("channels", "height", "width"), node.output.shape, strict=True)),
            parameters=sum(array.size for array in node.stored),
            bflops=flops / 1e9,
        )
        for node, flops in zip(network.nodes, network.flops(), strict=True)
    ]


def _weights_fit(files: ModelFiles, network: Network) -> bool | None:
    """Return None if there are no weights here."""
    if not files.weights or files.weights in files.missing:
        return None
    try:
        Weights(files.weights, network).check_values()
        files.verify()
    except YoloError as error:
        failure(error)
        return False
    return True


def _names(files: ModelFiles, network: Network) -> tuple[str, ...] | None:
    try:
        if network.classes and files.names and files.names not in files.missing:
            return files.class_names(network.classes, spare=network.is_classifier)
    except YoloError as error:
        failure(error)
    return None
