"""From a request and a job's pictures to the way that the job runs."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from itertools import islice

from yolocli.compiler.reduction import Reduction
from yolocli.core.boxes import Array
from yolocli.core.errors import YoloError, warn
from yolocli.core.observer import note
from yolocli.engines.choice import (
    ONNX_RUNTIME,
    OPENVINO,
    PRECISIONS,
    Request,
    Way,
    open_plain,
    plain_ways,
)
from yolocli.engines.protocol import Engine
from yolocli.models.model import Model
from yolocli.storage.files import digest
from yolocli.tuning.agreement import ENOUGH_IMAGES
from yolocli.tuning.likeness import are_varied, look_of
from yolocli.tuning.memory import Findings, Memory, Trial
from yolocli.tuning.sample import Sample

_SMALLEST_JOB = 64  # One with fewer images would be over before a calibration.
_PROBES, _MOST_BLANKS = 12, 48
_SLOWER_START = 0.4  # The seconds that OpenVINO takes to load, beyond ONNX Runtime's.
_NEEDS = f"needs {ENOUGH_IMAGES} or more typical images with objects in them"


def choose(
    model: Model, request: Request, job: Sample, given: Sample | None, begun_in: str | None
) -> tuple[Way, Engine]:
    """Return the quickest way that serves the request, opened, and say which it is.

    `given` is for calibration. If the job was `begun_in` some precision, `fast` keeps to that.
    """
    kept = begun_in if request.precision == "fast" and begun_in in PRECISIONS else None
    if kept == "fp32":
        request = replace(request, precision=kept)
    plain = cache(lambda: open_plain(model, request))
    first, *others = plain_ways(model, request)
    home = plain()[0] if others else first
    find = partial(_find, model, request, home, lambda: plain()[1])
    findings = find(given._replace(images=job.images) if given else job)
    if given and _is_unlike(findings, job):
        is_free = request.precision == "fast"
        outcome = "they are not used" if is_free else "int8 may lose much accuracy"
        warn(f"the light in the --calibration images is unlike the job's, so {outcome}.")
        findings = find(job) if is_free else findings
    trials = [trial for trial in findings.trials if kept in (None, trial.way.precision)]
    if not trials:
        try:
            return choose(model, replace(request, precision=str(kept)), job, given, None)
        except YoloError as error:
            raise YoloError(f"the job was begun in {kept}, and must stay so.\n{error}") from None

    def seconds(trial: Trial) -> float:
        start = _SLOWER_START * (trial.way.engine == OPENVINO != home.engine)
        return start + min(job.images, 1e9) * findings.seconds / trial.speed_up

    way, speed_up, agreement = min(trials, key=seconds)
    precision = model.reduced(way.reduction).description.precision
    said = f"Running in {precision} with {way.engine} on {way.device}"
    if way != home:
        said += f": {speed_up:.1f}x the speed of the default, and {agreement:.1%} in agreement"
    said += "."
    is_unjudged = way.device == "cpu" and not findings.scenery and _may_use_int8(model, request)
    if is_unjudged and request.precision == "fast" and job.images >= _SMALLEST_JOB:
        said += f" int8 was not tried, because it {_NEEDS}. See --calibration."
    note(said)
    return plain() if way == home else (way, way.open(model, request.threads, request.batch))


def _find(
    model: Model, request: Request, home: Way, engine: Callable[[], Engine], sample: Sample
) -> Findings:
    """Recall what holds for pictures like these, or else find it out."""
    memory, wants_int8 = Memory(model, request, home), request.precision == "int8"
    looks = cache(partial(_looks, sample))
    # If unseen images may follow, one scene says too little about them.
    is_open = sample.images == math.inf and not sample.is_given

    def name() -> str:
        return digest([], f"{len(sample.pictures)} {[look.tolist() for look in looks()]}")

    def recalled(or_general: bool) -> Findings | None:
        known = list(memory.findings())
        for findings in known:
            scenery = findings.scenery
            if scenery and scenery.covers(looks()) and (not is_open or are_varied(scenery.looks)):
                return findings
        return next((each for each in known if or_general and not each.scenery), None)

    may_calibrate = (
        _may_use_int8(model, request)
        and (wants_int8 or sample.is_given or len(sample.pictures) >= _SMALLEST_JOB)
        and (are_varied(looks()) if is_open else bool(looks()))
        and name() not in memory.fruitless()
    )
    if found := recalled(or_general=not may_calibrate):
        return found
    rivals = _rivals(model, request, home)
    may_calibrate &= any(way.precision == "int8" for way in rivals)
    if not (may_calibrate or wants_int8 or any(way.precision != "int8" for way in rivals)):
        return Findings([Trial(home, 1, 1)], 0)
    from yolocli.tuning.trials import Trials

    with memory.alone():
        if found := recalled(or_general=not may_calibrate):
            return found
        note("Looking for the quickest way to run this model here.")
        trials = Trials(model, request, home, engine(), rivals)
        if may_calibrate and not (found := trials.on_objects(sample)):
            memory.keep_fruitless(name())
        if not found and wants_int8:
            if sample.is_given:
                warn(f"int8 {_NEEDS}, so its accuracy here is unknown.")
            elif sample.images > len(sample.pictures):
                raise YoloError(f"int8 {_NEEDS}. Give them with --calibration.")
            return trials.on_all(sample)
        if not found and (general := recalled(or_general=True)):
            return general
        memory.keep(found := found or trials.on_few(sample))
        return found


def _looks(sample: Sample) -> list[Array]:
    return list(map(look_of, islice(sample.showing_something(_MOST_BLANKS), _PROBES)))


def _is_unlike(findings: Findings, job: Sample) -> bool:
    """Tell whether int8 was calibrated in another light than that of a job that is known ahead."""
    if not findings.scenery or job.images == math.inf:
        return False
    return bool(looks := _looks(job)) and not findings.scenery.has_light_of(looks)


def _may_use_int8(model: Model, request: Request) -> bool:
    return request.precision in ("fast", "int8") and not model.is_exported


def _rivals(model: Model, request: Request, home: Way) -> list[Way]:
    """List the other ways that could serve the request on the same device."""
    homes = [home]
    if not request.named_engine and home.device == "cpu" and find_spec(OPENVINO):
        homes.append(replace(home, engine=OPENVINO))
    wanted = PRECISIONS if request.precision == "fast" else [request.precision]
    if model.is_exported:  # Its precision is fixed.
        wanted = ["fp32"]
    ways = [
        replace(own, reduction=Reduction(precision))
        for precision in wanted
        for own in homes
        if precision in own.precisions()
    ]
    if not ways:
        raise YoloError(_why_not(request.precision, home))
    return [way for way in ways if (way.engine, way.precision) != (home.engine, "fp32")]


def _why_not(precision: str, home: Way) -> str:
    needs = {
        "bf16": "a processor that has it and the openvino extra, or else --engine torch",
        "fp16": "a GPU",
        "int8": f"the CPU or an Intel GPU, with {ONNX_RUNTIME} or {OPENVINO}",
    }[precision]
    return f"{precision} needs {needs}."
