"""The one way in for datasets, whatever their format and layout."""

import os
from pathlib import Path

from yolocli.data import paths
from yolocli.data.dataset import Dataset, LabeledImage
from yolocli.data.descriptions import read_class_list
from yolocli.data.findings import Finding, report
from yolocli.data.label_files import ScoreColumn, read_darknet, read_named
from yolocli.data.layout import FORMATS, Layout, find_layout
from yolocli.data.pairing import locate, pair
from yolocli.data.paths import Place
from yolocli.data.repairs import repair_boxes, settle_sizes
from yolocli.data.splits import Located, assign_splits, select_split
from yolocli.errors import StrPath, YoloError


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
    layout = find_layout(str(Path(path)), format, str(Path(images)) if images else None)
    if split and split.lower().endswith(".txt") and os.path.isfile(split):
        layout.splits, layout.selective, split = {"listed": [split]}, True, None
    listed, names_file = (
        (read_class_list(os.fspath(names)), os.fspath(names)) if names else layout.class_names()
    )
    dataset = Dataset(layout.format, list(listed), [], layout.findings)
    dataset.inputs = [*filter(None, [names_file]), *(found.file for found in layout.descriptions)]

    if layout.format == "darknet":
        read_darknet(dataset, layout, score_column)
    else:
        read_named(dataset, layout, names_file, own_order=layout.format == "coco" and not names)
    located = _find_images(dataset, layout)
    assign_splits(dataset, layout, located)
    everything = len(dataset.images)
    if layout.selective:
        dataset.images = [image for image in dataset.images if image.splits]
    if split and (split != "all" or split in dataset.splits):
        select_split(dataset, split)
    if len(dataset.images) < everything:
        kept = {image.where for image in dataset.images}
        gone = {image.where for _, _, image in located} - kept
        dataset.findings = [finding for finding in dataset.findings if finding.file not in gone]
    _name_images(dataset, located, layout.root)
    _settle_unlabelled(dataset, bool(layout.images))
    return dataset


def mend(dataset: Dataset, sizes: bool = True, boxes: bool = True) -> None:
    """Take sizes from the images' headers, and repair the boxes."""
    if sizes:
        settle_sizes([image for image in dataset.images if image.path], dataset.findings)
    for image in dataset.images if boxes else ():
        repair_boxes(image, dataset.findings)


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
    if layout.format != "coco" and layout.neighbours:
        return located

    # Only folders that belong with the labels count: a dataset also holds logos, masks and plots.
    paired = {image.path for image in dataset.images if image.path}
    folders = {
        path.rpartition(os.sep)[0] for path in (layout.images if layout.selective else paired)
    }
    homes = [folder for folder in folders if paths.holds_images(os.path.basename(folder))]
    homes += [
        source
        for found in layout.descriptions
        for sources in found.splits.values()
        for source in sources
    ]
    below = tuple(os.path.join(home, "") for home in homes)
    for path in layout.images:
        if path not in paired and (
            path.rpartition(os.sep)[0] in folders
            or (path.startswith(below) and not _is_drawn(path))
        ):
            dataset.images.append(LabeledImage(path=path, fractional=True))
            located.append((*files[path], dataset.images[-1]))
    return located


def _is_drawn(path: str) -> bool:
    from yolocli.headers import is_drawn

    return is_drawn(path)


def _coco_address(image: LabeledImage, known: set[tuple[Place, str]]) -> tuple[Place, str]:
    """A file name starts from the file's folder, or else from a folder named after its split."""
    *folders, name = paths.safe_parts(image.file_name) or (str(image.coco_id),)
    home, stem = paths.place(os.path.dirname(str(image.source))), paths.image_stem(name)
    below = paths.without_roles(folders)
    if (home + below, stem) in known or {*image.splits} <= {*home[-1:], *below}:
        return home + below, stem
    return home + image.splits + below, stem


def _name_images(dataset: Dataset, located: Located, root: str) -> None:
    """Name each image by its stem, under as much of its folders as tells the images apart."""
    # Labels whose images are missing are named from their own folders, which may be elsewhere.
    groups = [
        {place for place, _, image in located if bool(image.path) == found}
        for found in (False, True)
    ]
    starts = [paths.shared_depth(group) for group in groups]
    shared = paths.shared_depth(groups[0] | groups[1])
    if all(groups) and shared >= min(*starts, len(paths.place(root))):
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
