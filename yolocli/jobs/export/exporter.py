"""Writing the file, and trying it before anyone else does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from yolocli.compiler.calibration import calibrate
from yolocli.compiler.compiled import runtime_errors
from yolocli.compiler.end_to_end import wrap
from yolocli.compiler.ort import open_session, session_options
from yolocli.compiler.reduction import convolutions, reductions, trunk
from yolocli.compiler.targets import lowering
from yolocli.core.errors import YoloError
from yolocli.core.observer import counted_through
from yolocli.engines.cpu import CpuEngine
from yolocli.inference.finder import Selection
from yolocli.media.images import Pixels, with_channels
from yolocli.models.exported import metadata
from yolocli.models.model import Model
from yolocli.models.onnx_files import MAX_BYTES, onnx_model
from yolocli.network.graph import Network
from yolocli.network.tensor import walk
from yolocli.network.weights import Weights
from yolocli.tuning.agreement import Agreement, Reference
from yolocli.tuning.sample import Picture, pattern

BYTES = {"fp32": 4, "fp16": 2, "int8": 1}


class Outcome(NamedTuple):
    agreement: Agreement
    speed_up: float
    convolutions: int
    reduced: int  # How many of them have fewer than 32 bits.


@dataclass(frozen=True)
class Exporter:
    network: Network
    weights: Weights
    source: Model
    precision: str
    dynamic_batch: bool
    threads: int
    built_in: Selection | None  # For an end-to-end file.

    def write(self, path: Path, pictures: Sequence[Picture]) -> Outcome:
        """Raise an error unless the file agrees with its source, on `pictures` if there are any."""
        network, described, precision = self.network, self.source.description, self.precision
        if network.parameters * BYTES[precision] > 0.99 * MAX_BYTES:
            problem = f"in {precision}, the model is over the limit of 2 GiB for an ONNX file."
            raise YoloError(problem, network.path)
        pictures = pictures or [partial(pattern, network.size)]
        # int8 always looks good on the pictures that it was calibrated on, so others check it.
        apart = precision == "int8" and len(pictures) > 1
        fitting, checking = (pictures[::2], pictures[1::2]) if apart else (pictures, pictures)
        reference = Reference(CpuEngine(self.source, self.threads), described)
        answers = list(counted_through(reference.answers(checking), len(checking)))
        ranges = None
        # A CPU computes an fp16 file in 32 bits, so only the ranges would show an overflow.
        if precision != "fp32":
            tensors = trunk(network)
            ranges = calibrate(
                network, self.weights, described.feed, tensors, fitting, self.threads
            )
        facts = metadata(replace(described, precision=precision))
        problem = "has no layer that can use that precision"
        for reduction in reductions(network, precision, ranges):
            graph = lowering("export", network, self.weights, reduction, path)
            output = network.predictions()
            graph.write(network.input, output, "batch" if self.dynamic_batch else 1, facts)
            written = CpuEngine(onnx_model(path, passing=True), self.threads)
            agreement = reference.agreement(written, answers)
            if agreement.is_enough(precision):
                if self.built_in:
                    self._finish_end_to_end(path, self.built_in, checking[0]())
                speed_up = reference.speed_up(written, checking[0]())
                counts = map(convolutions, (walk([output]), reduction.tensors(network)))
                return Outcome(agreement, speed_up, *counts)
            problem = f"agrees with its source by only {agreement.share:.1%}"
        raise YoloError(
            f"in {precision}, the model {problem}, so nothing was written.", network.path
        )

    def _finish_end_to_end(self, path: Path, selection: Selection, pixels: Pixels) -> None:
        """Put the resize and NMS around a file that has passed, and see that it runs."""
        model = onnx.ModelProto.FromString(path.read_bytes())
        described = replace(self.source.description, precision=self.precision)
        settings: dict[str, Any] = {
            key: getattr(selection, key) for key in ("threshold", "nms", "agnostic")
        }
        shape = described.channels, described.height, described.width
        wrap(model, shape, described.letterbox, exponent=described.nms_exponent, **settings)
        onnx.helper.set_model_props(model, metadata(described, settings))
        path.write_bytes(model.SerializeToString())
        with runtime_errors(self.network.path):
            session = open_session(path, session_options(self.threads))
            session.run(None, {"image": with_channels(pixels, 3)})
