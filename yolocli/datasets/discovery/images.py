"""Finding each label's image and the images that have none, and naming them all."""

import os
import re
from collections import Counter
from functools import cache
from urllib.parse import unquote

from yolocli.datasets import paths
from yolocli.datasets.dataset import Dataset, LabeledImage
from yolocli.datasets.discovery.descriptions import read_image_list
from yolocli.datasets.discovery.inventory import is_side_picture
from yolocli.datasets.discovery.layout import Layout
from yolocli.datasets.discovery.pairing import locate, pair
from yolocli.datasets.discovery.splits import Located
from yolocli.datasets.findings import Finding
from yolocli.datasets.formats import PER_IMAGE
from yolocli.datasets.paths import Place


def _without_twins(dataset: Dataset, layout: Layout) -> dict[str, tuple[Place, str]]:
    """Locate the images. Of an a.jpg and an a.png, only the one that a list names is kept."""
    files = dict(zip(layout.images, locate(layout.images), strict=True))
    if len(set(files.values())) == len(files):
        return files
    splits = [layout.splits, *(found.splits for found in layout.descriptions)]
    lists = {source for each in splits for sources in each.values() for source in sources}
    entries = (
        entry for file in filter(os.path.isfile, lists) for _, entry in read_image_list(file)
    )
    listed = {name for entry in entries for name in paths.safe_parts(entry)[-1:]}
    named = {address for file, address in files.items() if os.path.basename(file) in listed}
    twins = [f for f, at in files.items() if at in named and os.path.basename(f) not in listed]
    for file in twins:
        dataset.findings.append(Finding("twin", file))
        del files[file]
    return files


def _without_repeats(dataset: Dataset) -> list[tuple[Place, str]]:
    """Keep one of each image's label files that say the same, and return their addresses.

    voc_label.py writes into labels/, and people then copy that beside the images for Darknet.
    """
    addresses = locate((str(image.source) for image in dataset.images), label=True)
    firsts, kept, repeats = dict[tuple[Place, str], LabeledImage](), [], set[str]()
    for image, address in zip(dataset.images, addresses, strict=True):
        first = firsts.setdefault(address, image)
        if first is not image and _meaning(first) == _meaning(image):
            repeats.add(str(image.source))
        else:
            kept.append((image, address))
    dataset.inputs += sorted(repeats)
    dataset.findings = [
        finding
        for finding in dataset.findings
        if finding.file not in repeats or finding.severity == "error"
    ]
    dataset.images = [image for image, _ in kept]
    return [address for _, address in kept]


def _meaning(image: LabeledImage) -> object:
    return image.size, Counter(label._replace(line=0) for label in image.labels)


def find_images(dataset: Dataset, layout: Layout) -> Located:
    """Pair labels with images, and add the images that have none."""
    files = _without_twins(dataset, layout)
    if layout.format not in PER_IMAGE:
        addresses = _stated_addresses(dataset.images, set(files.values()))
    else:
        addresses = _without_repeats(dataset)
        # When one label file is read alone, its neighbours' images are still theirs.
        theirs = {stem for _, stem in locate(layout.neighbours, label=True)} - {
            stem for _, stem in addresses
        }
        files = {file: address for file, address in files.items() if address[1] not in theirs}
    dataset.findings += pair(dataset.images, addresses, files)
    located = [
        (*(files[image.path] if image.path else address), image)
        for image, address in zip(dataset.images, addresses, strict=True)
    ]
    if layout.format in PER_IMAGE and layout.neighbours:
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
    for path in files:
        if (
            path not in paired
            and not is_side_picture(path)
            and (
                path.rpartition(os.sep)[0] in folders
                or (path.startswith(below) and not _is_drawn(path))
            )
        ):
            dataset.images.append(LabeledImage(path=path, fractional=True))
            located.append((*files[path], dataset.images[-1]))
    return located


def _is_drawn(path: str) -> bool:
    from yolocli.media.headers import is_drawn

    return is_drawn(path)


def _stated_addresses(
    images: list[LabeledImage], known: set[tuple[Place, str]]
) -> list[tuple[Place, str]]:
    """A file name starts from the file's folder, or else from a folder named after its split.

    Label Studio writes the path or URL that its server had. Such an image is found by its name.
    """
    parts = [paths.safe_parts(image.file_name) or (str(image.coco_id),) for image in images]
    namesakes = Counter(each[-1] for each in parts)
    home_of = cache(lambda file: paths.place(os.path.dirname(file)))
    addresses, present = [], {stem for _, stem in known}

    @cache
    def uploads() -> dict[str, str]:
        """An upload also loses its spaces and punctuation."""
        tidied = {re.sub(r"[^-\w.]", "", stem.replace(" ", "_")): stem for stem in sorted(present)}
        return tidied | {stem: stem for stem in present}

    for image, (*folders, name) in zip(images, parts, strict=True):
        home, below = home_of(image.source), paths.without_roles(folders) if folders else ()
        stem, in_split = paths.image_stem(name), {*image.splits} <= {*home[-1:], *below}
        if stem not in present and paths.UPLOADED.match(stem):
            stem = uploads().get(paths.UPLOADED.sub("", stem), stem)
        options = [(home + below, stem), (home + (() if in_split else image.splits) + below, stem)]
        options += [((*home, "default", *below), stem)]  # CVAT's folder for no subset.
        if known.isdisjoint(options) and namesakes[name] == 1:
            plain = unquote(re.sub(r"^\?d=", "", name).partition("?")[0]).rpartition("/")[2]
            stems = stem, paths.image_stem(plain)
            options += [(place, each) for place in (home, home + image.splits) for each in stems]
        addresses.append(next((option for option in options if option in known), options[1]))
    return addresses


def name_images(dataset: Dataset, located: Located, root: str) -> None:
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


def settle_unlabelled(dataset: Dataset, has_images: bool) -> None:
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
