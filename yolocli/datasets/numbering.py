"""Reading all the label files of a layout, and numbering their classes."""

import os
from contextlib import suppress
from dataclasses import replace

from yolocli.core.errors import YoloError
from yolocli.datasets.dataset import Dataset, renumber
from yolocli.datasets.discovery.descriptions import read_class_list
from yolocli.datasets.discovery.inventory import TEXT_FORMATS
from yolocli.datasets.discovery.layout import Layout
from yolocli.datasets.editing import reorder
from yolocli.datasets.findings import Finding
from yolocli.datasets.formats import PER_IMAGE, label_format
from yolocli.datasets.formats.base import Batch, LabelFiles
from yolocli.datasets.paths import natural_order
from yolocli.datasets.repairs import refuse_fractions
from yolocli.datasets.source import DatasetSource
from yolocli.storage.names import check_class_count


def read_labels(layout: Layout, source: DatasetSource) -> Dataset:
    given_file = os.fspath(source.names or "")
    given = read_class_list(given_file) if given_file else ()
    # Where classes are numbers, the dataset's own list says what they mean.
    own, own_file = _own_names(layout, given) if given_file else layout.class_names()
    dataset = Dataset(layout.format, list(own or given), [], layout.findings, source=source)
    dataset.inputs = [*filter(None, [given_file, own_file]), *(d.file for d in layout.descriptions)]
    keypoints = any(found.keypoints for found in layout.descriptions)
    files = LabelFiles(
        layout.labels, dataset.names, source.score_column, keypoints, dataset.coco_ids
    )
    batches = label_format(layout.format).read(files)
    for batch in batches:
        dataset.images += batch.images
        dataset.findings += batch.findings

    if has_names := batches[0].classes is not None:
        met = _names_met(dataset, layout, files, batches)
        check_class_count(len(met), source.path)
        if layout.format not in PER_IMAGE and not given and not set(own).issuperset(met):
            dataset.names = []  # A list that lies near such a file, and does not fit, is another's.
        _number_by_name(dataset, batches, met, own_file or given_file)
    elif not dataset.names:
        used = (label.class_id for image in dataset.images for label in image.labels)
        dataset.names = list(map(str, range(max(used, default=-1) + 1)))
        dataset.findings.append(Finding("numbered", layout.root))
    if given_file and own:
        kind = "unlisted-class" if has_names else "unmatched-class"
        dataset.findings += (Finding(kind, given_file, 0, name) for name in reorder(dataset, given))
    return dataset


def _own_names(layout: Layout, given: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
    """Return the dataset's class list and its file, if it numbers the classes unlike `given`."""
    with suppress(YoloError):  # Giving a list is the way out of lists that disagree.
        if layout.format in TEXT_FORMATS:
            own, file = layout.class_names()
            unnamed = all(name == str(n) and name not in given for n, name in enumerate(own))
            if not unnamed and own != given[: len(own)]:
                return own, file
    return (), ""


def _names_met(
    dataset: Dataset, layout: Layout, files: LabelFiles, batches: list[Batch]
) -> list[str]:
    """Return the class names that the labels use, in an order that no other file would change."""
    if layout.format not in PER_IMAGE:
        return list(dict.fromkeys(name for batch in batches for name in batch.classes or ()))
    # One file's own names would number the classes differently from file to file.
    if is_alone := layout.neighbours and not dataset.names:
        batches = batches + label_format(layout.format).read(
            replace(files, paths=layout.neighbours)
        )
    met = sorted({name for batch in batches for name in batch.classes or ()}, key=natural_order)
    if is_alone:
        dataset.findings.append(Finding("sorted", layout.root, 0, ", ".join(met)))
    return met


def _number_by_name(dataset: Dataset, batches: list[Batch], met: list[str], list_file: str) -> None:
    """Number the classes as the dataset's list does, and add those that it lacks at its end."""
    listed = dataset.names
    numbers = {name: index for index, name in reversed(list(enumerate(listed)))}
    added = [name for name in met if name not in numbers]
    numbers.update({name: index for index, name in enumerate(added, len(listed))})
    dataset.names = [*listed, *added]
    if listed:
        dataset.findings += (Finding("unlisted-class", list_file, 0, name) for name in added)
    for batch in batches:
        renumber(batch.images, [numbers[name] for name in batch.classes or ()])
    for image in dataset.images:
        refuse_fractions(image, dataset.findings)
