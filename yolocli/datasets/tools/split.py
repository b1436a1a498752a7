"""Writing the lists of a new training and validation split."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from yolocli.core.errors import StrPath, UsageError, YoloError, check_share, counted, some, warn
from yolocli.core.observer import note
from yolocli.core.report import OPTIONAL, Report
from yolocli.datasets.dataset import Dataset, LabeledImage
from yolocli.datasets.discovery.descriptions import image_list
from yolocli.datasets.findings import report
from yolocli.datasets.paths import canonical_split, is_split_folder
from yolocli.datasets.reading import DatasetLike, open_dataset
from yolocli.datasets.tools.duplicates import review
from yolocli.datasets.tools.kinship import COPIES, Kinship, folder_of, for_splitting
from yolocli.datasets.tools.partition import hold_out
from yolocli.datasets.tools.split_lists import point_data_files_at
from yolocli.storage.outputs import check_outputs
from yolocli.storage.writer import claim_folder


@dataclass(frozen=True)
class Side(Report):
    list: str  # The file.
    images: int
    boxes: int
    classes: int


@dataclass(frozen=True)
class SplitReport(Report):
    train: Side
    valid: Side
    test: Side | None = field(default=None, metadata=OPTIONAL)


def split_dataset(
    dataset: DatasetLike,
    output: StrPath | None = None,
    *,
    valid: float = 0.2,
    test: float | None = None,
    by_folder: bool = False,
    seed: int = 0,
    force: bool = False,
) -> SplitReport:
    """Write train.txt and valid.txt into `output` or the dataset's folder, as `yolocli split` does.

    A `Dataset` that was read before keeps its old splits. Read it again to get the new ones.
    """
    check_share("--valid", valid)
    check_share("--test", test)
    if valid + (test or 0) >= 1:
        raise UsageError("--valid and --test together leave nothing to train on.")
    dataset = open_dataset(dataset)
    report(dataset.findings, told=dataset.told)
    source = Path(dataset.source.path)
    if dataset.unpacked:
        raise YoloError(
            "a list cannot name the images in a zip. Unpack or convert it first.", source
        )
    folder = Path(output or (source if source.is_dir() else source.parent))
    with claim_folder(folder) as claim:
        files = _list_files(folder, ("train", "valid", "test") if test else ("train", "valid"))
        # A folder's own lists are what this is for, but a list that was named is an input.
        inputs = [] if source.is_dir() else [str(source), *dataset.files]
        check_outputs(files.values(), lambda: inputs, force)
        sides = _divide(dataset, valid, test, by_folder, seed)
        for name, file in files.items():
            with claim.open(file, durable=True) as stream:
                stream.write(image_list(sides[name]))
        point_data_files_at(claim, files)

    ids = {
        name: [b.class_id for image in side for b in image.labels] for name, side in sides.items()
    }
    present = list(map(set, ids.values()))
    if lacking := sorted(set.union(*present) - set.intersection(*present)):
        where = "in every split" if test else "on both sides"
        rare = some([dataset.names[n] for n in lacking], 20)
        warn(f"these classes are too rare to be {where}: {rare}.")
    return SplitReport(
        *(
            Side(str(file), len(sides[n]), len(ids[n]), len(set(ids[n])))
            for n, file in files.items()
        )
    )


def _divide(
    dataset: Dataset, valid: float, test: float | None, by_folder: bool, seed: int
) -> dict[str, list[LabeledImage]]:
    images = sorted((image for image in dataset.images if image.path), key=lambda i: i.name)
    if not images:
        problem = "no images were found to list. Say where they are with --images."
        raise YoloError(problem, dataset.source.path)
    kin, together = for_splitting(images), folder_of if by_folder else None
    rest = set(range(len(images))) - (set() if test else _old_test_set(dataset, kin))
    total, homes = len(rest), dict.fromkeys(rest, "train")
    for name, share in ("test", test), ("valid", valid):
        if share:
            held = hold_out(kin, sorted(rest), min(share * total / len(rest), 0.99), seed, together)
            homes |= dict.fromkeys(held, name)
            rest -= held

    dealt = [replace(i, splits=(homes[n],) if n in homes else ()) for n, i in enumerate(images)]
    if leaks := sum(each.kind == "leak" for each in review(replace(kin, images=dealt))[1]):
        warn(
            f"the pictures are too alike to be kept apart: {counted(leaks, 'held-out image')} "
            "will score too well. Add pictures from other scenes or times."
        )
    sides: dict[str, list[LabeledImage]] = {}
    home_of = {images[number].name: home for number, home in homes.items()}
    for image in dataset.images:
        if home := home_of.get(image.name):
            sides.setdefault(home, []).append(image)
    return sides


def _old_test_set(dataset: Dataset, kin: Kinship) -> set[int]:
    """Return a test set and its copies. It could never be used again once it was trained on."""
    tests = [name for name in dataset.splits if canonical_split(name) == "test"]
    if len(tests) in (0, len(dataset.splits)):
        return set()
    unseen = {n for n, image in enumerate(kin.images) if not set(image.splits).isdisjoint(tests)}
    pairs = (link[:2] for link in kin.links if link.relation in COPIES)
    copies = {number for pair in pairs if not unseen.isdisjoint(pair) for number in pair} - unseen
    also = f", with {counted(len(copies), 'other image')} like its own" if copies else ""
    note(f"The {tests[0]} split is left out{also}, so that it stays unseen.")
    return unseen | copies


def _list_files(folder: Path, names: tuple[str, ...]) -> dict[str, Path]:
    """An existing val.txt is the one to replace, or it would stay in effect beside valid.txt."""
    files = {name: folder / f"{name}.txt" for name in names}
    for path in sorted(folder.glob("*.txt")):
        if is_split_folder(path.stem) and canonical_split(path.stem) in files:
            files[canonical_split(path.stem)] = path
    return files
