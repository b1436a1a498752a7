"""A network and its weights as a cached ONNX model that is ready to load."""

import platform
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from yolocli.compiler.ort import onnxruntime, open_session, session_options
from yolocli.compiler.reduction import FULL, Reduction
from yolocli.core.errors import YoloError
from yolocli.network.graph import Network
from yolocli.network.weights import Weights
from yolocli.storage.cache import Entry
from yolocli.storage.files import digest, reporting

if TYPE_CHECKING:
    from onnx import ModelProto

    from yolocli.compiler.targets import Target

MODEL = "model.onnx"


@dataclass(frozen=True)
class DarknetGraph:
    network: Network
    weights: Weights
    reduction: Reduction = FULL
    passing: bool = False  # It is kept out of the cache.

    def key(self, purpose: str) -> str | None:
        """Name the cache's entry for something that is made from this."""
        if self.passing or self.weights.passing:
            return None
        layers = [node.layer for node in self.network.nodes]
        described = f"{code_digest()} {purpose} {self.reduction} {self.network.net} {layers}"
        with reporting(self.weights.path):
            return digest([self.weights.path], described)

    def as_onnx(self, target: Target, folder: Path) -> Path:
        from yolocli.compiler.targets import lowering

        self.weights.refuse_blank_layers()
        graph = lowering(target, self.network, self.weights, self.reduction, folder / MODEL)
        batch: int | str = "batch" if target == "cuda" else 1
        graph.write(self.network.input, self.network.predictions(), batch)
        return folder / MODEL


@dataclass(frozen=True)
class ExportedGraph:
    path: Path
    content: str | None  # The file's digest, unless it is kept out of the cache.
    # Changes a file that has another input and output than engines expect. `content` covers it.
    adapt: Callable[[ModelProto], None] | None = None

    def key(self, purpose: str) -> str | None:
        return self.content and digest([], f"{self.content} {purpose}")

    def as_onnx(self, target: Target, folder: Path) -> Path:
        if not self.adapt:
            return self.path
        from onnx import ModelProto

        with reporting(self.path):
            model = ModelProto.FromString(self.path.read_bytes())
        self.adapt(model)
        (folder / MODEL).write_bytes(model.SerializeToString())
        return folder / MODEL


type AnyGraph = DarknetGraph | ExportedGraph


def compile_for_gpu(graph: AnyGraph) -> Entry:
    """`compiler.gpu` describes the result. Optimisation is left to the provider."""

    def build(folder: Path) -> None:
        from yolocli.compiler.gpu import surround

        surround(graph.as_onnx("cuda", folder), folder / MODEL)

    return Entry(graph.key("gpu"), build)


def compile_for_cpu(graph: AnyGraph, name: Path) -> Entry:
    """Make a model for one image, laid out for this processor. `name` is for messages."""

    def build(folder: Path) -> None:
        with runtime_errors(name):
            if isinstance(graph, DarknetGraph) and graph.reduction.precision == "fp32":
                graph.as_onnx("cpu", folder)
                return
            options = session_options(threads=1)
            options.optimized_model_filepath = str(folder / MODEL)
            setting = "session.optimized_model_external_initializers_file_name"
            options.add_session_config_entry(setting, "model.data")
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                open_session(graph.as_onnx("cpu", Path(scratch)), options)

    return Entry(graph.key(cpu_target()), build)


def cpu_target() -> str:
    """The layout depends on the vector width, and a home folder may be shared between machines."""
    # numpy has already asked the processor for its instruction sets, on every platform.
    features = import_module("numpy._core._multiarray_umath").__cpu_features__
    return f"{onnxruntime.__version__} {platform.machine()} {features}"


@contextmanager
def runtime_errors(model: Path, runtime: str = "ONNX Runtime") -> Iterator[None]:
    """Report a failure inside a runtime, such as a lack of memory. They share no base class."""
    try:
        yield
    except YoloError, OSError:
        raise
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise YoloError(f"{runtime} failed: {reason}", model) from error


@cache
def code_digest() -> str:
    """Identify the code that makes a model, so that no upgrade is served a stale one."""
    packages = (Path(__file__).parents[1] / name for name in ("network", "compiler", "models"))
    return digest(sorted(file for package in packages for file in package.rglob("*.py")))
