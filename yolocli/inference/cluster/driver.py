"""A detector whose images are read here, and searched by a Ray cluster."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from copy import copy
from functools import partial
from typing import Any, Literal, Self

from yolocli import __version__
from yolocli.core.cores import usable_cores
from yolocli.core.errors import StrPath, UsageError, YoloError, counted, require_extra, warn
from yolocli.core.parallel import batches, in_order, ordered_map
from yolocli.inference.cluster import worker
from yolocli.inference.cluster.connection import connect, ray_errors, share_out
from yolocli.inference.detector import Detector
from yolocli.inference.survey import HasPath, Sighting
from yolocli.media.headers import open_file
from yolocli.media.images import read_image
from yolocli.models.model import Model
from yolocli.storage.files import digest, reporting
from yolocli.tuning.sample import Sample

_READERS = 8  # Threads, which on a network drive mostly wait.
_TASK_BYTES = 2 * 2**20  # For each core of a worker.
_RETRIES = 5
_ROOM_TO_GROW = 32  # Workers that a smaller cluster could still keep busy.
# A process stays with the first GPU that it sees, but Ray may give it another for its next task.
_ALL_GPUS_VISIBLE = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}


class ClusterDetector:
    """Wraps a detector, so that `detect_files` and `evaluate` do its work on a Ray cluster.

    The other arguments are each worker's, and the wrapped detector's own are not used. For
    workers without a GPU, this machine chooses the precision and calibrates it.
    """

    def __init__(
        self,
        detector: Detector,
        address: str,
        *,
        precision: Literal["fp32", "bf16", "fp16", "int8", "fast"] = "fp32",
        calibration: StrPath | Iterable[StrPath] = (),
        engine: Literal["auto", "onnxruntime", "openvino", "torch"] | None = None,
        device: str = "auto",
        threads: int | None = None,
        batch: int = 8,
    ) -> None:
        require_extra("ray", "ray")
        self._detector, self._address, self.model = detector, address, detector.model
        if device.startswith(("mps", "intel")):
            raise UsageError("--ray takes --device auto, cpu or cuda.")
        if device == "auto" and (
            "int8" in (precision, self.model.description.precision) or engine == "openvino"
        ):
            device = "cpu"
        ray = connect(address)
        self._put = ray.put
        with ray_errors("the Ray job failed", address):
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            self._share = share = share_out(nodes, device, threads)
            self._task = ray.remote(
                num_cpus=share.cores,
                num_gpus=share.gpus,
                max_calls=0,  # Otherwise each task with a GPU gets a new process.
                max_retries=_RETRIES,
                runtime_env=_ALL_GPUS_VISIBLE if share.gpus else None,
            )(worker.detect)
            key, contents = _packed(self.model)
            own = {"threads": max(share.cores, 1), "batch": batch, "engine": engine}
            first = next(iter(contents))
            self._order = worker.Order(__version__, key, first, ray.put(contents), own, device)
        # On any GPU, fp16 is the quick one. Left to choose, workers might differ.
        self._precision: str = precision
        if share.gpus and precision == "fast":
            self._precision = "fp32" if self.model.is_exported else "fp16"
        self._chooser = None
        if not share.gpus and (precision != "fp32" or engine == "auto"):
            asked: dict[str, Any] = {
                "precision": precision,
                "calibration": calibration,
                "engine": engine,
            }
            self._chooser = Detector(self.model, **detector.settings | asked, device="cpu")
        is_tiled = detector.settings["tile_size"]
        self._task_images = 1 if is_tiled else 4 * batch if share.gpus else 8 * share.cores

    @property
    def device(self) -> str:
        return counted(self._share.workers, "Ray worker") + " with GPUs" * self._share.gpus

    @property
    def settings(self) -> dict[str, Any]:
        return self._detector.settings | {"precision": self._precision}

    def for_scoring(self, threshold: float | None) -> Self:
        twin = copy(self)
        twin._detector = self._detector.for_scoring(threshold)
        return twin

    def for_job(self, sample: Callable[[], Sample], begun_in: str | None = None) -> Self:
        if not self._chooser:
            return self
        twin, way = copy(self), self._chooser.for_job(sample, begun_in).way
        assert way
        with ray_errors("the Ray job failed", self._address):
            sent = self._put(way)
        twin._order = self._order._replace(way=(f"{way.engine} {way.reduction}", sent))
        twin._precision, twin._chooser = way.precision, None
        return twin

    def survey[F: HasPath, R](
        self, files: Iterable[F | YoloError], finish: Callable[[F, Sighting], R], live: bool = False
    ) -> Generator[R | YoloError]:
        def finished(outcome: tuple[F, Sighting] | YoloError) -> R | YoloError:
            return outcome if isinstance(outcome, YoloError) else finish(*outcome)

        return ordered_map(finished, self._sightings(files), usable_cores(), live=True)

    def _sightings[F: HasPath](
        self, files: Iterable[F | YoloError]
    ) -> Iterator[tuple[F, Sighting] | YoloError]:
        sent: deque[list[tuple[F, bytes] | YoloError]] = deque()
        order = self._order._replace(settings=self._order.settings | self.settings)

        def submit(batch: list[tuple[F, bytes] | YoloError]) -> Future[Any]:
            sent.append(batch)
            images = [(e[0].path, e[1]) for e in batch if not isinstance(e, YoloError)]
            future: Future[Any] = self._task.remote(order, images).future()
            return future

        def enough(batch: list[tuple[F, bytes] | YoloError]) -> bool:
            size = sum(len(entry[1]) for entry in batch if not isinstance(entry, YoloError))
            return size >= _TASK_BYTES * max(self._share.cores, 1)

        read = ordered_map(lambda file: _read(file), files, _READERS, live=True)
        futures = map(submit, batches(read, self._task_images, enough))
        said: set[str] = set()
        with ray_errors("the Ray job failed", self._address):
            # Tasks that wait are also what tells an autoscaler to add nodes.
            for found, warnings in in_order(
                futures, 2 * max(self._share.workers, _ROOM_TO_GROW), live=True
            ):
                for message in sorted(set(warnings) - said):
                    said.add(message)
                    warn(message)
                answers = iter(found)
                for entry in sent.popleft():
                    if isinstance(entry, YoloError):
                        yield entry
                    elif isinstance(answer := next(answers), YoloError):
                        yield answer
                    else:
                        file, data = entry
                        yield (
                            file,
                            Sighting(answer[0], answer[1], partial(read_image, file.path, data)),
                        )


def _packed(model: Model) -> tuple[str, dict[str, bytes]]:
    """Return a key for a model's files, and their contents under the names that a worker gives."""
    files = model.files
    names = ["sent-model.cfg", "sent-model.weights"] if files[1:] else ["sent-model.onnx"]
    names += [tree.name for tree in files[2:]]
    with reporting(model.path):
        contents = {name: file.read_bytes() for name, file in zip(names, files, strict=True)}
        return digest(files, f"sent {names}"), contents


def _read[F: HasPath](file: F | YoloError) -> tuple[F, bytes] | YoloError:
    if isinstance(file, YoloError):
        return file
    try:
        with open_file(file.path) as stream:
            return file, stream.read()
    except YoloError as error:
        return error
