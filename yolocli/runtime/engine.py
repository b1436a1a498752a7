"""Running a compiled network on one device, from any number of threads."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol

import numpy as np

from yolocli.errors import YoloError, warn
from yolocli.network.graph import Network
from yolocli.network.tensor import Floats
from yolocli.network.weights import Weights
from yolocli.runtime import devices
from yolocli.runtime.compiler import MODEL, compile_for_cpu, compile_portable, runtime_errors
from yolocli.runtime.ort import Session, open_session, session_options

# From one image's planar input to its predictions.
Run = Callable[[Floats], Floats]


class Engine(Protocol):
    device: str
    # How many threads it takes to keep the device busy.
    workers: int

    def runner(self, many: bool) -> Run:
        """Return the quickest way to run one image, or else `workers` images at a time."""


def open_engine(
    network: Network, weights: Weights, device: str, threads: int, batch: int
) -> Engine:
    index = devices.cuda_index(device)
    if index is not None or (device == "auto" and devices.has_nvidia_card()):
        try:
            return CudaEngine(network, weights, index or 0, threads, batch)
        except devices.CudaError as error:
            if index is not None:
                raise YoloError(f"cannot use {device}: {error}") from error
            warn(
                f"using the CPU (--device cpu hides this), though there is an NVIDIA card: {error}"
            )
    return CpuEngine(network, weights, threads)


class CpuEngine:
    """Gives one image all the cores, and many images a core each, which wastes less."""

    device = "cpu"

    def __init__(self, network: Network, weights: Weights, threads: int) -> None:
        self.workers = threads
        self._network = network
        self._entry = compile_for_cpu(network, weights)
        self._sessions: dict[int, Session] = {}

    def runner(self, many: bool) -> Run:
        threads = 1 if many else self.workers
        if threads not in self._sessions:
            options = session_options(threads)
            # A memory plan would take a second copy of every buffer, and it saves no time.
            options.enable_mem_pattern = False
            # Otherwise the idle threads go on spinning while the next image is decoded.
            options.add_session_config_entry("session.force_spinning_stop", "1")
            with runtime_errors(self._network):
                self._sessions[threads] = open_session(self._entry.folder / MODEL, options)
        session = self._sessions[threads]
        return lambda planes: _run(session, planes[None], self._network)[0]


class CudaEngine:
    """Runs many images in batches, while other threads prepare the next ones."""

    def __init__(
        self, network: Network, weights: Weights, index: int, threads: int, batch: int
    ) -> None:
        devices.cuda_count()  # With no driver, fail before compiling.
        self.device = f"cuda:{index}"
        self.workers = batch + max(threads, batch)
        self._network = network
        self._index = index
        self._batch = batch
        self._entry = compile_portable(network, weights)
        self._batchers: dict[int, Batcher] = {}
        try:
            # cuDNN and the kernels for this card are found missing only when they are first used.
            self.runner(many=False)(np.zeros(network.input.shape, np.float32))
        except devices.CudaError:
            raise
        except YoloError as error:
            raise devices.CudaError(str(error)) from error

    def runner(self, many: bool) -> Run:
        size = self._batch if many else 1
        if size not in self._batchers:
            session = devices.open_cuda_session(self._entry.folder / MODEL, self._index, size)
            shape = (size, *self._network.input.shape)
            self._batchers[size] = Batcher(lambda batch: _run(session, batch, self._network), shape)
        return self._batchers[size]


class Batcher:
    """Joins the images of concurrent callers into batches, and never waits for one to fill.

    Short batches are padded, because cuDNN plans afresh whenever the shape changes.
    """

    def __init__(self, run: Callable[[Floats], Floats], shape: tuple[int, ...]) -> None:
        self._run = run
        self._batch = np.zeros(shape, np.float32)
        self._waiting: deque[tuple[Floats, Future[Floats]]] = deque()
        self._busy = False
        self._changed = threading.Condition()

    def __call__(self, planes: Floats) -> Floats:
        answer: Future[Floats] = Future()
        self._waiting.append((planes, answer))
        while True:
            with self._changed:
                self._changed.wait_for(lambda: answer.done() or not self._busy)
                if answer.done():
                    return answer.result()
                self._busy = True
            try:
                self._run_waiting()
            finally:
                with self._changed:
                    self._busy = False
                    self._changed.notify_all()

    def _run_waiting(self) -> None:
        jobs = [self._waiting.popleft() for _ in range(min(len(self._waiting), len(self._batch)))]
        try:
            for slot, (planes, _) in enumerate(jobs):
                self._batch[slot] = planes
            outputs = self._run(self._batch)
        except BaseException as error:  # Each caller raises it, this one included.
            for _, answer in jobs:
                answer.set_exception(error)
        else:
            for (_, answer), output in zip(jobs, outputs, strict=False):
                answer.set_result(output)


def _run(session: Session, batch: Floats, network: Network) -> Floats:
    with runtime_errors(network):
        output: Floats = session.run(None, {"images": batch})[0]
    return output
