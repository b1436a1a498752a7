"""The one way in for datasets, whatever their format and layout."""

import os
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Literal, TypeVar

from yolocli.data import paths
from yolocli.data.dataset import ClassNumbers, Dataset, LabeledImage
from yolocli.data.descriptions import read_class_list
from yolocli.data.findings import Finding, report
from yolocli.data.layout import FORMATS, Layout, find_layout
from yolocli.data.pairing import locate, pair
from yolocli.data.paths import Place
from yolocli.data.repairs import refuse_fractions, repair_boxes, settle_size
from yolocli.data.splits import Located, assign_splits, select_split, without_trainval
from yolocli.errors import StrPath, YoloError

T = TypeVar("T")
ScoreColumn = Literal["last", "second"]


def read_dataset(
    path: StrPath,
    *,
    format: str | None = None,
    split: str | None = None,
    images: StrPath | None = None,
    names: StrPath | None = None,
    score_column: ScoreColumn | None = None,
) -> Dataset:
    """Read labels in any supported layout. Repairs are reported as warnings."""
    dataset = load_dataset(
        path, format=format, split=split, images=images, names=names, score_column=score_column
    )
    mend(dataset)
    report(dataset.findings)
    return dataset


def load_dataset(
    path: StrPath,
    *,
    format: str | None = None,
    split: str | None = None,
    images: StrPath | None = None,
    names: StrPath | None = None,
    score_column: ScoreColumn | None = None,
) -> Dataset:
    """Read the labels as they are written, opening no image. Problems go into `findings`."""
    if format not in (None, *FORMATS):
        raise YoloError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}.")
    layout = find_layout(os.fspath(path), format, os.fspath(images) if images else None)
    listed, names_file = (
        (read_class_list(os.fspath(names)), os.fspath(names)) if names else layout.class_names()
    )
    dataset = Dataset(layout.format, list(listed), [], layout.findings)
    dataset.inputs = [*filter(None, [names_file]), *(found.file for found in layout.descriptions)]

    if layout.format == "darknet":
        _read_darknet(dataset, layout, score_column)
    else:
        _read_named(dataset, layout, names_file, own_order=layout.format == "coco" and not names)
    located = _find_images(dataset, layout)
    assign_splits(dataset, layout, located)
    everything = len(dataset.images)
    if layout.selective:
        dataset.images = [image for image in dataset.images if image.splits]
    if split:
        select_split(dataset, split)
    if len(dataset.images) < everything:
        kept = {image.where for image in dataset.images}
        gone = {image.where for _, _, image in located} - kept
        dataset.findings = [finding for finding in dataset.findings if finding.file not in gone]
    _name_images(dataset, located)
    _settle_unlabelled(dataset, bool(layout.images))
    return dataset


def mend(dataset: Dataset, sizes: bool = True, boxes: bool = True) -> None:
    """Take sizes from the images' headers, and repair the boxes."""
    for image in dataset.images:
        if sizes and image.path:
            settle_size(image, dataset.findings)
        if boxes:
            repair_boxes(image, dataset.findings)


def _each(read: Callable[[str], T], files: Iterable[str], dataset: Dataset) -> dict[str, T]:
    """Read every file, so that all the faults are found and not only the first."""
    results = {}
    for file in files:
        try:
            results[file] = read(file)
        except YoloError as error:
            dataset.findings.append(Finding.of("invalid", error))
    return results


def _read_darknet(dataset: Dataset, layout: Layout, score_column: ScoreColumn | None) -> None:
    from yolocli.data.formats import darknet

    rows = _each(darknet.parse, layout.labels, dataset)
    second = (
        score_column == "second" if score_column else darknet.score_is_second(list(rows.values()))
    )
    settings = len(dataset.names) or None, second, any(d.keypoints for d in layout.descriptions)
    read = _each(
        lambda file: darknet.read(file, rows.pop(file), *settings, dataset.findings),
        list(rows),
        dataset,
    )
    # A file that cannot be read still has its image, which must not pass for unlabelled.
    dataset.images = [read.get(file) or LabeledImage(source=file) for file in layout.labels]
    if not dataset.names:
        used = (label.class_id for image in dataset.images for label in image.labels)
        dataset.names = list(map(str, range(max(used, default=-1) + 1)))
        dataset.findings.append(Finding("numbered", layout.root))


def _read_named(dataset: Dataset, layout: Layout, names_file: str, own_order: bool) -> None:
    """Read a format whose classes are names, and put those in a stable order."""
    classes, listed = ClassNumbers(), dataset.names
    if layout.format == "coco":
        _read_coco(dataset, layout, classes)
    else:
        reader = _voc_reader if layout.format == "voc" else _bbox_reader
        read = _each(reader(dataset, layout, classes), layout.labels, dataset)
        dataset.images = [read.get(file) or LabeledImage(source=file) for file in layout.labels]
        if layout.neighbours and not listed:
            # One file's own names would number the classes differently from file to file.
            unheard = Dataset("", [], [])
            _each(reader(unheard, layout, classes), layout.neighbours, unheard)
            dataset.findings.append(Finding("sorted", layout.root, 0, ", ".join(sorted(classes))))

    for image in dataset.images:
        refuse_fractions(image, dataset.findings)

    numbers = ClassNumbers()
    for index, name in enumerate(listed):
        numbers.setdefault(name, index)
    if own_order and not numbers.keys() >= classes.keys():
        listed, numbers = [], ClassNumbers()
    added = [
        name
        for name in (classes if layout.format == "coco" else sorted(classes))
        if name not in numbers
    ]
    numbers.update({name: index for index, name in enumerate(added, len(listed))})
    if listed:
        dataset.findings += (Finding("unlisted-class", names_file, 0, name) for name in added)
    dataset.reclassify([*listed, *added], [numbers[name] for name in classes])


def _voc_reader(
    dataset: Dataset, layout: Layout, classes: ClassNumbers
) -> Callable[[str], LabeledImage]:
    from yolocli.data.formats import voc

    return lambda file: voc.read(file, classes, dataset.findings)


def _bbox_reader(
    dataset: Dataset, layout: Layout, classes: ClassNumbers
) -> Callable[[str], LabeledImage]:
    from yolocli.data.formats import bbox

    def folder_of(file: str) -> str | None:
        """Return the folder just below `Labels`, or else the file's own if that is a number."""
        parts = paths.parts(os.path.dirname(file))[-5:]
        below = [part for above, part in pairwise(parts) if paths.is_role(above)]
        own = [part for part in parts[-1:] if part.isdecimal()]
        return next((part for part in below[-1:] + own if not paths.split_word(part)), None)

    folders = set(map(folder_of, layout.labels))
    return lambda file: bbox.read(
        file, classes, bbox.folder_class(folder_of(file), folders, dataset.names)
    )


def _read_coco(dataset: Dataset, layout: Layout, classes: ClassNumbers) -> None:
    from yolocli.data.formats import coco

    splits = {file: _coco_split(file, several=len(layout.labels) > 1) for file in layout.labels}
    kept = without_trainval([split for split in splits.values() if split])
    files = [file for file, split in splits.items() if not split or split in kept]
    read = _each(
        lambda file: coco.read(file, classes, dataset.coco_ids, dataset.findings), files, dataset
    )
    for file, images in read.items():
        for image in images:
            image.splits = tuple(filter(None, [splits[file]]))
        dataset.images += images


def _coco_split(file: str, several: bool) -> str | None:
    stem = os.path.splitext(os.path.basename(file))[0].removeprefix("instances_")
    folder = (paths.place(os.path.dirname(file)) or ("",))[-1]
    if paths.split_word(stem):
        return stem
    if paths.is_split_folder(folder):
        return folder
    return (folder if stem.startswith("_") else stem) if several else None


def _find_images(dataset: Dataset, layout: Layout) -> Located:
    """Pair labels with images, and add the images that have none."""
    files = {file: locate(file) for file in layout.images}
    if layout.format == "coco":
        known = set(files.values())
        addresses = [_coco_address(image, known) for image in dataset.images]
    else:
        addresses = [locate(str(image.source), label=True) for image in dataset.images]
        # When one label file is read alone, its neighbours' images are still theirs.
        theirs = {locate(file, label=True)[1] for file in layout.neighbours} - {
            stem for _, stem in addresses
        }
        files = {file: address for file, address in files.items() if address[1] not in theirs}
    dataset.findings += pair(dataset.images, addresses, files)
    located = [
        (*(files[image.path] if image.path else address), image)
        for image, address in zip(dataset.images, addresses, strict=True)
    ]
    if layout.format == "coco" or layout.neighbours:
        return located

    # Only folders that belong with the labels count: a dataset also holds logos, masks and plots.
    paired = {image.path for image in dataset.images if image.path}
    folders = {os.path.dirname(path) for path in paired}
    folders |= {os.path.dirname(path) for path in layout.images if layout.selective}
    homes = tuple(
        os.path.join(folder, "")
        for folder in folders
        if paths.holds_images(os.path.basename(folder))
    )
    for path in layout.images:
        if path not in paired and (os.path.dirname(path) in folders or path.startswith(homes)):
            dataset.images.append(LabeledImage(path=path, fractional=True))
            located.append((*locate(path), dataset.images[-1]))
    return located


def _coco_address(image: LabeledImage, known: set[tuple[Place, str]]) -> tuple[Place, str]:
    """A file name starts from the file's folder, or else from a folder named after its split."""
    *folders, name = paths.safe_parts(image.file_name) or (str(image.coco_id),)
    home, stem = paths.place(os.path.dirname(str(image.source))), paths.image_stem(name)
    below = tuple(folder for folder in folders if not paths.is_role(folder))
    if (home + below, stem) in known or {*image.splits} <= {*home[-1:], *below}:
        return home + below, stem
    return home + image.splits + below, stem


def _name_images(dataset: Dataset, located: Located) -> None:
    """Name each image by its stem, under as much of its folders as tells the images apart."""
    # Labels whose images are missing are named from their own folders, which may be elsewhere.
    groups = [
        {place for place, _, image in located if bool(image.path) == found}
        for found in (False, True)
    ]
    starts = [paths.shared_depth(group) for group in groups]
    shared = paths.shared_depth(groups[0] | groups[1])
    if all(groups) and shared >= min(starts):
        starts = [shared, shared]
    for place, stem, image in located:
        image.name = "/".join((*place[starts[bool(image.path)] :], stem))

    unique: dict[str, LabeledImage] = {}
    for image in dataset.images:
        first = unique.setdefault(image.name, image)
        if first is image:
            continue
        if image.source is None:  # An a.png beside the a.jpg that the labels name.
            dataset.findings.append(Finding("no-labels", image.where, 0, "left out"))
        elif (
            first.path == image.path and first.labels == image.labels and image.coco_id is not None
        ):
            first.splits = tuple(dict.fromkeys(first.splits + image.splits))
        else:
            problem = f"this and {first.where} are both labels for {image.name}. Keep one of them."
            dataset.findings.append(Finding("invalid", image.where, 0, problem))
    dataset.images = list(unique.values())


def _settle_unlabelled(dataset: Dataset, has_images: bool) -> None:
    """To Darknet an image with no label file is background. To the other tools it is not done."""
    background = dataset.format == "darknet"
    for image in dataset.images:
        if image.source is None:
            dataset.findings.append(
                Finding(
                    "no-labels", image.where, 0, "taken as background" if background else "left out"
                )
            )
        elif image.path is None and has_images:
            dataset.findings.append(Finding("no-image", image.where))
    if not background:
        dataset.images = [image for image in dataset.images if image.source]
