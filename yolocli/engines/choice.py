"""What a user may ask a model to run on, and the engine that then runs it."""

from dataclasses import dataclass, replace
from importlib.util import find_spec

from yolocli.compiler.reduction import FULL, Reduction
from yolocli.core.errors import UsageError, YoloError, check_choice, require_extra, warn
from yolocli.engines import devices
from yolocli.engines.names import check_device
from yolocli.engines.protocol import Engine
from yolocli.models.model import Model

ONNX_RUNTIME, OPENVINO, TORCH = ENGINES = "onnxruntime", "openvino", "torch"
PRECISIONS = "fp32", "bf16", "fp16", "int8"
# The engines that reach each kind of device. The first is its default.
_REACH = {
    "auto": ENGINES,
    "cpu": ENGINES,
    "cuda": (ONNX_RUNTIME, TORCH),
    "mps": (TORCH,),
    "intel": (OPENVINO,),
}


@dataclass(frozen=True)
class Request:
    """`Detector`'s arguments of these names."""

    precision: str
    engine: str | None
    device: str
    threads: int
    batch: int

    def __post_init__(self) -> None:
        check_choice("precision", self.precision, (*PRECISIONS, "fast"))
        check_choice("engine", self.engine, (None, "auto", *ENGINES))
        check_device(self.device)
        able = _REACH[self.device.partition(":")[0]]
        if self.named_engine not in (None, *able):
            raise UsageError(f"--device {self.device} needs --engine {' or '.join(able)}.")
        if (engine := self.named_engine or able[0]) != ONNX_RUNTIME:
            require_extra(engine, engine)

    def suited_to(self, model: Model) -> Request:
        """An export runs as it is, which for any other model is called fp32."""
        own = model.description.precision
        if model.is_exported and self.precision not in ("fp32", "fast", own):
            problem = f"it is fixed in {own}. For {self.precision}, give the cfg and weights."
            raise YoloError(problem, model.path)
        return replace(self, precision="fp32") if self.precision == own else self

    @property
    def named_engine(self) -> str | None:
        return None if self.engine == "auto" else self.engine

    @property
    def is_plain(self) -> bool:
        """Tell whether there is nothing to try out or to choose between."""
        return self.precision == "fp32" and self.engine != "auto"


@dataclass(frozen=True)
class Way:
    """One way to run a model."""

    engine: str
    device: str
    reduction: Reduction = FULL

    @property
    def precision(self) -> str:
        return self.reduction.precision

    def open(self, model: Model, threads: int, batch: int) -> Engine:
        model = model.reduced(self.reduction)
        if self.engine == OPENVINO:
            from yolocli.engines.openvino import OpenVinoEngine

            return OpenVinoEngine(model, self.device, threads)
        if self.engine == TORCH:
            from yolocli.engines.torch import TorchEngine

            return TorchEngine(model, self.device, threads, batch)
        if self.device != "cpu":
            from yolocli.engines.cuda import CudaEngine

            return CudaEngine(model, devices.cuda_index(self.device) or 0, threads, batch)
        from yolocli.engines.cpu import CpuEngine

        return CpuEngine(model, threads)

    def precisions(self) -> list[str]:
        """List those that this engine has on this device."""
        if self.engine == OPENVINO:
            from yolocli.engines.openvino import precisions

            return precisions(self.device)
        if self.engine == TORCH:
            return ["fp32", "bf16"] if self.device == "cpu" else ["fp32", "fp16", "bf16"]
        return ["fp32", "int8" if self.device == "cpu" else "fp16"]


def plain_ways(model: Model, request: Request) -> list[Way]:
    """List the ways in fp32 that could serve a request, in the order to try them."""
    kind, _, number = request.device.partition(":")
    engine = request.named_engine or _REACH[kind][0]
    # A GPU would compute int8 in floats.
    wants_cpu = "int8" in (request.precision, model.description.precision)
    if kind == "auto" and engine == TORCH:
        from yolocli.engines.torch import best_device

        return [Way(TORCH, best_device())]
    if kind == "auto" and (engine == OPENVINO or wants_cpu or not devices.has_nvidia_card()):
        kind = "cpu"
    if kind in ("cpu", "mps"):
        return [Way(engine, kind)]
    ways = [Way(engine, f"{'cuda' if kind == 'auto' else kind}:{int(number or 0)}")]
    may_try_torch = request.engine == "auto" and engine == ONNX_RUNTIME and not model.is_exported
    if may_try_torch and find_spec(TORCH):
        ways.append(replace(ways[0], engine=TORCH))
    if kind == "auto":
        ways.append(Way(ONNX_RUNTIME, "cpu"))
    return ways


def open_plain(model: Model, request: Request) -> tuple[Way, Engine]:
    """Open the first of `plain_ways` that works."""
    reason = None
    for way in plain_ways(model, request):
        if reason and way.device == "cpu":
            warn(
                "using the CPU, because the NVIDIA card cannot be used (--device cpu hides this): "
                f"{reason}"
            )
        try:
            return way, way.open(model, request.threads, request.batch)
        except devices.CudaError as error:
            reason = reason or error
    raise devices.CudaError(f"cannot use {request.device}: {reason}") from reason
