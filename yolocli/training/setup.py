"""Setting up a training run, or taking one up again from its checkpoint."""

import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from yolocli.core.errors import YoloError, counted
from yolocli.core.observer import note
from yolocli.datasets.dataset import Dataset
from yolocli.datasets.editing import reorder
from yolocli.datasets.formats import label_format
from yolocli.datasets.paths import canonical_split
from yolocli.datasets.reading import DatasetLike, open_dataset, prepare
from yolocli.datasets.tools.kinship import identical
from yolocli.metrics.protocols import PROTOCOLS
from yolocli.models.catalog import BUILT_IN_WEIGHTS
from yolocli.models.locate import locate_model
from yolocli.network.rewrite import network_of
from yolocli.network.tensor import Floats, Stored
from yolocli.storage.names import read_names, tidy_name
from yolocli.storage.outputs import check_outputs
from yolocli.storage.writer import Claim
from yolocli.training import plan
from yolocli.training.folder import Mark, RunFolder
from yolocli.training.learner import Hardware
from yolocli.training.recipe import Recipe
from yolocli.training.run import Run
from yolocli.training.sizes import usual_start
from yolocli.training.start import initial_arrays
from yolocli.training.stepper import Stepper

_DEFAULT_EPOCHS = 100
_STEPS_PER_EPOCH, _SMALLEST_BATCH = 100, 4
# The built-in cfg gives its backbone a share of the rate, so its other layers can take more.
_BUILT_IN_RATE = 0.003

type Checkpoint = dict[str, Any]


def set_up(
    source: DatasetLike,
    output: Claim,
    given: dict[str, Any],
    budget: tuple[int | None, float | None],
    hardware: Hardware,
    resume: bool,
    force: bool,
) -> Run:
    """`given` is the part of the recipe that the user chose. `budget` is epochs and minutes."""
    started, folder = time.monotonic(), RunFolder(output)
    saved = folder.load_checkpoint() if resume and folder.checkpoint.exists() else None
    if saved:
        folder = RunFolder(output, saved["stem"])  # The folder may have been renamed.
    recipe, dataset = _recipe(given, saved), _read(source)
    protocol = label_format(dataset.format).protocol
    if saved:
        # Version 1 named no protocol, and scored Darknet's and BBox-Label-Tool's labels alike.
        protocol = saved.get("protocol", "darknet" if protocol == "voc" else protocol)
        # The heads' rows are in the run's order, however a later release reads the labels.
        names = read_names(folder.names) if folder.names.exists() else ()
        if set(map(tidy_name, names)).issuperset(dataset.names):
            reorder(dataset, names)
    train, valid = plan.divide(dataset, recipe)
    if saved and saved["data"] != plan.fingerprint(train, valid):
        # A run that release 0.1.0 began has kept only identical files together.
        train, valid = plan.divide(dataset, recipe, identical)
    fingerprint = plan.fingerprint(train, valid)
    if saved:
        cfg = _saved_cfg(saved, folder, fingerprint)
        arrays = initial_arrays(network_of(cfg), train.names, None, (), 0)
    else:
        cfg, arrays = _fresh_start(folder, dataset, train, recipe, resume, force)
        if hardware.device.type == "cpu":
            recipe = replace(recipe, **_for_a_cpu(cfg, train) | given)
    stepper = Stepper.of(cfg, arrays, train.images, valid.images, recipe, hardware)

    if not any(budget):
        budget = (saved["epochs"], saved["minutes"]) if saved else (_DEFAULT_EPOCHS, None)
    constants = {
        "stem": folder.stem,
        "protocol": protocol,
        "recipe": asdict(recipe),
        "data": fingerprint,
        "cfg": cfg.decode("latin-1"),
    }
    run = Run(
        stepper=stepper,
        folder=folder,
        train_images=len(train.images),
        valid=valid,
        protocol=PROTOCOLS[protocol],
        epochs=budget[0],
        minutes=budget[1],
        constants=constants,
        started=started,
    )
    if saved:
        stepper.learner.restore(saved["learner"])
        run.started = time.monotonic() - saved["seconds"]
        run.marks, run.losses = [Mark(*mark) for mark in saved["marks"]], saved["losses"]
    else:
        for path in folder.files:  # An earlier run stays until this one's first checkpoint.
            output.remove(path)
    folder.begin(cfg, train.names, (train.images, valid.images))
    (width, height), precision = stepper.network.size, str(hardware.precision).split(".")[1]
    note(
        f"{'Resuming' if saved else 'Training'} {counted(len(train.names), 'class')} on "
        f"{counted(len(train.images), 'image')}, validating on {len(valid.images):,}, at "
        f"{width}x{height} on {hardware.device} in {precision}."
    )
    return run


def _recipe(given: dict[str, Any], saved: Checkpoint | None) -> Recipe:
    if not saved:
        asked = Recipe(**given)
        is_built_in = locate_model(asked.model, asked.weights).weights == BUILT_IN_WEIGHTS
        if is_built_in and "learning_rate" not in given:
            return replace(asked, learning_rate=_BUILT_IN_RATE)
        return asked
    for key, asked_for in given.items():
        if asked_for != (value := saved["recipe"][key]):
            option = "--" + key.replace("_", "-")
            raise YoloError(f"this run began with {option} {value}, which --resume cannot change.")
    return Recipe(**saved["recipe"])


def _for_a_cpu(cfg: bytes, train: Dataset) -> dict[str, Any]:
    """A CPU's time goes by the pixel. So small pictures and small batches give more steps in it,
    and it is steps that a small dataset lacks. A GPU's step would take as long as before.
    """
    batch = min(max(len(train.images) // _STEPS_PER_EPOCH, _SMALLEST_BATCH), Recipe.batch)
    return {"batch": batch, "start_size": usual_start(cfg, train)}


def _read(source: DatasetLike) -> Dataset:
    dataset = open_dataset(source)
    prepare(dataset, fatal=["unreadable"])
    # As in eval, a validation set is never quietly made smaller.
    lost = [
        i.where for i in dataset.images if not i.path and "valid" in map(canonical_split, i.splits)
    ]
    lost += [
        f.place
        for f in dataset.findings
        if f.kind == "listed" and canonical_split(Path(f.file).name) == "valid"
    ]
    if lost:
        raise YoloError("this validation image was not found.", lost[0])
    dataset.images = [image for image in dataset.images if image.path]
    if not dataset.images:
        raise YoloError(
            "no images were found. Say where they are with --images.", dataset.source.path
        )
    return dataset


def _saved_cfg(saved: Checkpoint, folder: RunFolder, fingerprint: str) -> bytes:
    """Return a checkpoint's cfg, if neither that nor the dataset has changed since."""
    if saved["data"] != fingerprint:
        problem = "the dataset has changed since this run began."
        raise YoloError(f"{problem}\n{folder.way_out}", folder.checkpoint)
    cfg: bytes = saved["cfg"].encode("latin-1")
    if folder.cfg.exists() and folder.cfg.read_bytes() != cfg:
        problem = "it has been edited, which --resume cannot take in."
        raise YoloError(f"{problem}\n{folder.way_out}", folder.cfg)
    return cfg


def _fresh_start(
    folder: RunFolder, dataset: Dataset, train: Dataset, recipe: Recipe, resume: bool, force: bool
) -> tuple[bytes, dict[Stored, Floats]]:
    if resume and not force and (folder.best.exists() or folder.last.exists()):
        raise YoloError(f"there is no checkpoint to resume.\n{folder.way_out}", folder.path)
    files = locate_model(recipe.model, recipe.weights)
    # Lists with no checkpoint or weights are of a run that never saved anything.
    unsaved = resume and folder.lists[0].exists()
    check_outputs(folder.files, lambda: [*dataset.files, *files.all()], force or unsaved)
    plan.check_trainable(files, recipe.size)
    files.fetch()
    return plan.starting_point(files, train, recipe)
