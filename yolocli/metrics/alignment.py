"""Finding the dataset's image for each image of saved detections."""

import os

from yolocli.core.errors import YoloError
from yolocli.datasets import paths
from yolocli.datasets.dataset import Dataset, LabeledImage
from yolocli.datasets.discovery.pairing import Index, locate
from yolocli.datasets.findings import Finding
from yolocli.datasets.formats import coco
from yolocli.datasets.repairs import to_pixels


def align(found: Dataset, dataset: Dataset) -> tuple[list[LabeledImage | None], list[Finding]]:
    """Return the detections for each of the dataset's images, with both sides in the same units."""
    places = [
        _address(image.path or image.file_name or image.name)
        if image.path or image.coco_id is not None
        else locate([str(image.source)], label=True)[0]
        for image in dataset.images
    ]
    index = Index((*place, number) for number, place in enumerate(places))
    ids = {image.coco_id: number for number, image in enumerate(dataset.images)}
    if found.format == "results" and dataset.format != "coco":
        ids = {coco.id_of(stem): number for number, (_, stem) in enumerate(places)}
    chosen: dict[int, tuple[int, LabeledImage]] = {}
    strays = []
    for image in found.images:
        place, stem = _address(image.file_name)
        if found.format == "results":
            options = (
                [ids[image.coco_id]]
                if image.coco_id in ids
                else index.closest((), str(image.coco_id))
            )
        else:
            options = [
                n for n in index.closest(place, stem) if not paths.other_split(place, places[n][0])
            ]
        if len(options) > 1:
            raise YoloError(
                f"{image.file_name} could be any of {len(options)} images with that name.",
                image.source,
            )
        if not options:
            strays.append(image)
            continue
        # Of two namesakes, the one whose folders agree further is meant.
        depth = paths.shared_depth({place[::-1], places[options[0]][0][::-1]})
        other_depth, other = chosen.setdefault(options[0], (depth, image))
        if other is not image:
            if depth == other_depth:
                raise YoloError(
                    f"{other.file_name} and {image.file_name} are both for one image.",
                    image.source,
                )
            strays.append(image if depth < other_depth else other)
            chosen[options[0]] = max((depth, image), (other_depth, other), key=lambda pair: pair[0])
    if found.images and not chosen:
        raise YoloError(
            f"none of its images, such as {found.images[0].file_name}, is in the dataset.",
            found.images[0].source,
        )

    for number, (_, image) in chosen.items():
        _same_units(image, dataset.images[number])
    findings = [Finding("unknown-image", image.file_name) for image in strays]
    if found.format != "results":  # That format has no way to list an image with nothing in it.
        findings += (
            Finding("no-predictions", image.where)
            for n, image in enumerate(dataset.images)
            if n not in chosen
        )
    return [chosen[n][1] if n in chosen else None for n in range(len(dataset.images))], findings


def _same_units(found: LabeledImage, labelled: LabeledImage) -> None:
    if found.size and labelled.size and found.size != labelled.size:
        sizes = "{}x{}, but in the dataset it is {}x{}".format(*found.size, *labelled.size)
        raise YoloError(f"the detections say that {found.file_name} is {sizes}.", found.source)
    if size := labelled.size or found.size:
        to_pixels(found, size)
        to_pixels(labelled, size)
    elif found.fractional != labelled.fractional and found.labels and labelled.labels:
        raise YoloError(
            "the image's size is needed, but it was not found. Use --images.", labelled.where
        )


def _address(path: str) -> tuple[paths.Place, str]:
    *folders, name = paths.safe_parts(path) or ("",)
    stem = (
        paths.label_stem(name)
        if name.lower().endswith((".txt", ".xml"))
        else paths.image_stem(name)
    )
    if os.path.exists(path):
        return paths.place(os.path.dirname(path) or "."), stem
    return paths.without_roles(folders), stem
