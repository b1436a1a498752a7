"""Claiming a `detect` job's outputs, and settling what may be replaced and when."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain

from yolocli.core.errors import StrPath, YoloError
from yolocli.jobs.detect.pictures import Pictures
from yolocli.jobs.detect.tasks import Plan
from yolocli.jobs.sinks.job_files import forget_settings, settings_file
from yolocli.storage.outputs import check_outputs
from yolocli.storage.sources import STDIN
from yolocli.storage.writer import Claim, claim_file, claim_folder, claim_folders


@contextmanager
def claim_outputs(plan: Plan, resume: bool, force: bool) -> Iterator[tuple[Claim | None, Pictures]]:
    """Yield the claim on `plan.output`, and the pictures. Other jobs may share their folders."""
    with ExitStack() as stack:
        results = None
        if path := plan.output:
            claim = claim_folder(path, shared=True) if plan.per_image else claim_file(path)
            results = stack.enter_context(claim)
            if not resume and not plan.per_image:
                results.before_publishing = partial(forget_settings, path)
        drawn, crops = claim_folders(stack, plan.draw, plan.crops, shared=True)
        resumed = bool(resume and path and settings_file(path).exists())
        pictures = Pictures(plan, drawn, crops, force, resumed)
        replacing = _check(plan, pictures, resume, force or resumed)
        # Earlier results stay until the new ones are complete, unless somebody waits for each.
        for each in filter(None, (results, drawn, crops)):
            each.streaming = resume or plan.live or not replacing
        yield results, pictures


def _check(plan: Plan, pictures: Pictures, resume: bool, force: bool) -> bool:
    """Refuse outputs that must not be replaced. Tell whether any others will be."""

    def inputs() -> Iterator[StrPath]:
        piped = [STDIN] if STDIN in plan.sources else []
        return chain(piped, plan.settled, plan.images(plan.picture_folders))

    pictures.check_folders()
    if plan.output and not plan.per_image and plan.output.is_file():
        from yolocli.jobs.sinks.labels import refuse_labels

        refuse_labels(plan.output)
    file = [plan.output] if plan.output and not plan.per_image else []
    if resume and file:  # `resuming` settles whether it may be added to.
        check_outputs(file, inputs, force=True)
        if file[0].exists() and not file[0].is_file():
            raise YoloError("--resume needs an ordinary file.", file[0])
        file = []
    replacing = check_outputs(chain(file, pictures.in_the_way()), inputs, force)
    if force and plan.per_image and plan.label_folder().is_replaceable:
        return replacing or plan.label_folder().has_files()
    return replacing
