"""ONNX Runtime on an NVIDIA GPU."""

import threading
from collections.abc import Sequence
from functools import partial

import numpy as np

from yolocli.compiler.compiled import MODEL, compile_for_gpu
from yolocli.compiler.ort import Session
from yolocli.core.boxes import Array
from yolocli.core.errors import warn
from yolocli.engines import devices
from yolocli.engines.batching import Batcher
from yolocli.engines.protocol import Run
from yolocli.media.resize import Samples
from yolocli.models.model import Model

_LANES = 2  # One batch is uploaded while another is computed.


class CudaEngine:
    """Runs many images in batches, while other threads decode the next ones."""

    def __init__(self, model: Model, index: int, threads: int, batch: int) -> None:
        devices.cuda_count()  # With no driver, fail before compiling.
        self.batch = batch if model.takes_batches else 1
        self.workers = _LANES * self.batch + threads
        self._model = model
        self._index = index
        self._entry = compile_for_gpu(model.graph)
        self._runners: dict[int, Run] = {}
        self._opening = threading.Lock()
        # cuDNN and the kernels for this card are found missing only when they are first used.
        self.runner(many=False)(np.zeros((1, 1, model.description.channels), np.uint8), 1)

    def runner(self, many: bool) -> Run:
        if many and not self._model.takes_batches:
            warn("it takes one image at a time. Export it with a dynamic batch.", self._model.path)
        size = self.batch if many else 1
        with self._opening:
            if size not in self._runners:
                self._runners[size] = self._open(size)
        return self._runners[size]

    def _open(self, size: int) -> Run:
        session = devices.open_cuda_session(self._entry.folder / MODEL, self._index, size)
        batcher = Batcher(partial(_run_batch, session, size), size, _LANES)
        samples = self._model.description.samples
        return lambda pixels, threshold: batcher((samples(pixels), threshold))


def _run_batch(session: Session, size: int, jobs: Sequence[tuple[Samples, float]]) -> list[Array]:
    """Return each image's candidates. `compiler.gpu` describes the inputs.

    A short batch repeats its images, because cuDNN plans afresh whenever the shape changes.
    """
    images, thresholds = zip(*jobs, strict=True)
    pixels, rows, row_weights, columns, column_weights = zip(*images, strict=True)
    starts = np.cumsum([0, *map(len, pixels[:-1])], dtype=np.int32)
    slots = np.arange(size) % len(jobs)

    def stacked(arrays: Sequence[Array]) -> Array:
        return np.stack(arrays, axis=1).take(slots, axis=1)

    inputs = {
        "pixels": np.concatenate(pixels),
        "thresholds": np.array([*thresholds, *[np.inf] * (size - len(jobs))], np.float32)[:, None],
        "rows": (stacked(rows) + starts[slots, None])[..., None],
        "row_weights": stacked(row_weights)[..., None, None],
        "columns": stacked(columns)[:, :, None],
        "column_weights": stacked(column_weights)[:, :, None, :, None],
    }
    with devices.explained(size):
        places, candidates = session.run(None, inputs)
    return np.split(candidates, np.searchsorted(places[:, 0], range(1, len(jobs))))
