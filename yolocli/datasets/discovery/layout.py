"""From whatever the user points at to a dataset's label files, images, classes and splits."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from yolocli.core.errors import StrPath, YoloError, counted
from yolocli.datasets import paths
from yolocli.datasets.discovery.descriptions import (
    Description,
    listed_folders,
    read_class_list,
    read_description,
    read_image_list,
)
from yolocli.datasets.discovery.inventory import (
    TEXT_FORMATS,
    Inventory,
    converted_folders,
    kind_of_file,
)
from yolocli.datasets.findings import Finding
from yolocli.datasets.formats import FORMATS, PER_IMAGE, READABLE, foreign, with_suffix
from yolocli.datasets.staging import MARKER
from yolocli.storage.names import description_kind


@dataclass
class Layout:
    root: str  # The folder that the dataset is in.
    format: str = ""
    labels: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    # Each split's folders and lists. If `selective`, the dataset is only the images in them.
    splits: dict[str, list[str]] = field(default_factory=dict)
    selective: bool = False
    image_sets: list[str] = field(default_factory=list)
    class_lists: list[str] = field(default_factory=list)
    descriptions: list[Description] = field(default_factory=list)
    neighbours: list[str] = field(default_factory=list)  # For one label file: the others beside it.
    findings: list[Finding] = field(default_factory=list)

    def class_names(self) -> tuple[tuple[str, ...], str]:
        """Return the class list and its file. Lists that disagree are an error."""
        lists = {found.names_file: found.names for found in self.descriptions if found.names}
        folders = {paths.parts(folder) for folder in {p.rpartition(os.sep)[0] for p in self.labels}}
        above = {folder[:depth] for folder in folders for depth in range(len(folder))}
        homes = [
            paths.parts(os.path.dirname(found.file)) for found in self.descriptions if found.names
        ]
        for file in self.class_lists:
            # Beside a description there may be unrelated lists, but one nearer the labels counts.
            folder = paths.parts(os.path.dirname(file))
            nearer = folder in above and all(home[: len(folder)] != folder for home in homes)
            if (
                not homes
                or nearer
                or (folder in folders and (folder not in homes or file.lower().endswith(".txt")))
            ):
                lists[file] = read_class_list(file)
        longest = max(lists, key=lambda file: len(lists[file]), default="")
        for file, names in lists.items():
            # Where the labels hold names, a list gives only their order, and nothing can go wrong.
            if names != lists[longest][: len(names)] and self.format in TEXT_FORMATS:
                raise YoloError(
                    f"this class list disagrees with {longest}.\nChoose one with --names.", file
                )
        return lists.get(longest, ()), longest


def find_layout(dataset: str, format_name: str | None, images: str | None) -> Layout:
    for path in filter(None, (dataset, images)):
        if not os.path.exists(path):
            raise YoloError("there is no such file or folder.", path)
    inventory = Inventory()
    given = Inventory()
    if images:
        given.scan(images, images_only=True)
        if not given.images:
            raise YoloError("there are no images in this folder.", images)
    if os.path.isdir(dataset):
        layout = _from_folder(dataset, format_name, inventory)
    elif description_kind(dataset):
        layout = _from_description(read_description(dataset), format_name, inventory, images)
    elif "imagesets" in map(str.lower, paths.parts(dataset)[-3:-1]):
        stem = os.path.splitext(os.path.basename(dataset))[0]
        raise YoloError(f"give the folder that holds ImageSets, with --split {stem}.", dataset)
    elif kind_of_file(dataset) == "empty" and paths.is_split_folder(Path(dataset).stem):
        raise YoloError("the list is empty.", dataset)
    elif kind_of_file(dataset) == "list":
        split = {os.path.splitext(os.path.basename(dataset))[0]: [dataset]}
        layout = _from_description(
            Description(dataset, splits=split), format_name, inventory, images
        )
    else:
        layout = _from_label_file(dataset, format_name, inventory)
    layout.images = given.images or layout.images
    for start in (layout.root, *map(os.path.dirname, layout.labels[:1])):
        if not layout.class_lists and not layout.descriptions:
            _look_above(layout, start or os.curdir)
    return layout


def is_label_file(path: StrPath) -> bool:
    """Tell whether a path is the label file of a single image."""
    if not os.path.isfile(path) or description_kind(os.fspath(path)):
        return False
    kind = kind_of_file(os.fspath(path))
    return kind in PER_IMAGE or (
        kind not in ("list", *READABLE) and Path(path).suffix not in (".json", ".zip")
    )


def class_list_around(folder: str) -> tuple[tuple[str, ...], str]:
    """Return the class list that Darknet labels written into `folder` would be read with."""
    inventory = Inventory()
    inventory.scan(folder)
    layout = Layout(folder, "darknet", class_lists=inventory.class_lists)
    layout.descriptions = _readable_descriptions(inventory.descriptions)
    if not layout.class_lists and not layout.descriptions:
        _look_above(layout, folder)
    return layout.class_names()


def _from_folder(root: str, format_name: str | None, inventory: Inventory) -> Layout:
    inventory.scan(root)
    groups = inventory.sort()
    if not inventory.images or groups.keys().isdisjoint((*READABLE, "empty")):
        for folder in paths.counterparts([root]):
            inventory.scan(folder, images_only=not inventory.images)
        groups = inventory.sort()

    # What `convert` wrote inside a dataset is no part of it, unless only that has the format.
    labels = [
        path
        for kind in ([format_name] if format_name else READABLE)
        for path in groups.get(kind, [])
    ]
    made = converted_folders((path for files in groups.values() for path in files), root)
    if made and labels and all(path.startswith(made) for path in labels):
        holders = sorted(
            folder for folder in made if any(path.startswith(folder) for path in labels)
        )
        if len(holders) > 1:
            raise YoloError(f"there are labels in {' and '.join(holders)}. Give one of them.", root)
        inner = _from_folder(os.path.dirname(holders[0]), format_name, Inventory())
        inner.images = inner.images or inventory.images
        return inner

    def own(files: list[str]) -> list[str]:
        return [path for path in files if not path.startswith(made)]

    groups = {kind: own(files) for kind, files in groups.items() if own(files)}
    layout = _with_labels(Layout(root), groups, format_name, inventory)
    layout.images, layout.image_sets = own(inventory.images), own(inventory.image_sets)
    layout.class_lists = own(inventory.class_lists)
    layout.descriptions = _without_strays(
        layout, _readable_descriptions(own(inventory.descriptions))
    )

    # The topmost lists named for splits come first, so that those from `split` take effect.
    lists = [path for path in groups.get("list", []) if paths.split_word(os.path.basename(path))]
    top = min((path.count(os.sep) for path in lists), default=0)
    for path in (path for path in lists if path.count(os.sep) == top):
        layout.splits.setdefault(os.path.splitext(os.path.basename(path))[0], []).append(path)
    layout.findings += (
        Finding("not-there", found.file, 0, entry)
        for found in layout.descriptions
        for entry in found.missing.values()
        # What `convert` writes names a valid.txt that is there only after `split`.
        if not os.path.exists(os.path.join(os.path.dirname(found.file), MARKER))
    )
    return layout


def _without_strays(layout: Layout, descriptions: list[Description]) -> list[Description]:
    """Drop the descriptions of other datasets, such as those in a cloned repository.

    They lie apart from the labels and name no images that exist. One that has no rival is kept.
    """
    folders = {paths.parts(os.path.dirname(path)) for path in layout.labels}
    above = {folder[:depth] for folder in folders for depth in range(len(folder) + 1)}
    own = [d for d in descriptions if d.splits or paths.parts(os.path.dirname(d.file)) in above]
    return own if own or layout.class_lists else descriptions


def _from_description(
    found: Description, format_name: str | None, inventory: Inventory, images: str | None
) -> Layout:
    lost = list(found.missing.values())
    if not found.splits:
        missing = f" These were not found: {'; '.join(lost)}." if lost else ""
        raise YoloError(f"it names no folder or list of images.{missing}", found.file)
    layout = Layout(os.path.dirname(found.file) or ".", splits=found.splits, selective=True)
    layout.findings += (Finding("not-there", found.file, 0, entry) for entry in lost)
    for source in (source for sources in found.splits.values() for source in sources):
        deep = os.path.isdir(source)
        folders = [source] if deep else listed_folders(source)
        for folder in (*folders, *paths.counterparts(folders)):
            inventory.scan(folder, deep)
    groups = inventory.sort()
    # COCO's labels mirror no folder, and a project's images may have moved since it was listed.
    for folders in _further_places(found, layout.root, images):
        if groups.keys().isdisjoint((*READABLE, "empty")):
            for folder in folders:
                inventory.scan(folder)
            groups = inventory.sort()
    if not inventory.images and groups.keys().isdisjoint((*READABLE, "empty")):
        _blame_the_lists(found)
    # A list is Darknet's way, so its labels are meant where there are several kinds.
    _with_labels(
        layout, groups, format_name or ("darknet" if "darknet" in groups else None), inventory
    )
    layout.images, layout.class_lists = inventory.images, inventory.class_lists
    layout.descriptions = [found] if found.names or found.keypoints else []
    return layout


def _further_places(found: Description, root: str, images: str | None) -> Iterator[list[str]]:
    """Yield where else a description's labels can be, the likeliest first."""
    if images:
        yield [images, *paths.counterparts([images])]
    yield [root]
    # The folder above is the project's only if the description's paths, or the user, start there.
    above = paths.like(os.path.join(root, os.pardir), root)
    if found.from_above or paths.parts(above) == paths.parts(os.curdir):
        yield [above]


def _blame_the_lists(found: Description) -> None:
    """Raise an error for the first list's images, of which none has been found."""
    for file in filter(os.path.isfile, chain.from_iterable(found.splits.values())):
        for where, entry in read_image_list(file, 100)[:1]:
            problem = f"neither {entry} nor any other listed image was found."
            raise YoloError(f"{problem} Say where they are with --images.", where)
        raise YoloError("the list is empty.", file)


def _from_label_file(file: str, format_name: str | None, inventory: Inventory) -> Layout:
    kind = format_name or kind_of_file(file)
    if kind not in READABLE:
        if refusal := foreign.refusal([file]):
            raise YoloError(refusal, os.path.dirname(file) or None)
        kind = next(iter(with_suffix(Path(file).suffix.lower())), "")
    if not kind:
        raise YoloError(
            "expected a folder, a .data or .yaml file, a list of images, or labels.", file
        )
    folder = os.path.dirname(file) or "."
    inventory.scan(folder, deep=kind not in PER_IMAGE)
    layout = Layout(folder, kind, [file], neighbours=inventory.sort().get(kind, []))
    if kind in PER_IMAGE:
        layout.class_lists = inventory.class_lists
        layout.descriptions = _readable_descriptions(inventory.descriptions)
    if not inventory.images:
        in_role_folder = kind not in PER_IMAGE and paths.is_role(
            os.path.basename(os.path.abspath(folder))
        )
        parent = paths.like(os.path.join(folder, os.pardir), file)
        for place in [parent] if in_role_folder else paths.counterparts([folder]):
            inventory.scan(place, images_only=True)
    layout.images = inventory.images
    return layout


def _with_labels(
    layout: Layout, groups: dict[str, list[str]], format_name: str | None, inventory: Inventory
) -> Layout:
    present = [kind for kind in READABLE if kind in groups]
    if not present and (refusal := foreign.refusal(inventory.samples())):
        raise YoloError(refusal, layout.root)
    present = present or (["darknet"] if "empty" in groups else [])
    if not format_name and (first := [kind for kind in present if not FORMATS[kind].yields]):
        passed = (kind for kind in present if kind not in first)
        layout.findings += (Finding("also", groups[kind][0], 0, kind) for kind in passed)
        present = first
    found = " and ".join(
        f"{kind} ({counted(len(groups.get(kind, [])), 'file')})" for kind in present
    )
    if not present:
        looked_for = format_name or f"{', '.join(READABLE[:-1])} or {READABLE[-1]}"
        raise YoloError(f"found no {looked_for} labels here.", layout.root)
    if format_name is None and len(present) > 1:
        raise YoloError(f"found labels as {found}.\nChoose one with --from.", layout.root)
    if format_name and format_name not in present:
        raise YoloError(f"found no {format_name} labels here, but {found}.", layout.root)
    layout.format = format_name or present[0]
    layout.labels = groups.get(layout.format, [])
    if layout.format in ("darknet", "oid"):
        layout.labels = layout.labels + groups.get("empty", [])
    if layout.format in TEXT_FORMATS:
        folders = {os.path.dirname(path) for path in layout.labels}
        strays = (path for path in groups.get("other", []) if os.path.dirname(path) in folders)
        layout.findings += (Finding("ignored", path) for path in strays)
    return layout


def _look_above(layout: Layout, start: str) -> None:
    """Find the class list of a part of a dataset, such as `train/labels`, in the folders above."""
    folder = os.path.abspath(start)
    for _ in range(4):
        nearby = Inventory()
        with suppress(YoloError):
            nearby.scan(paths.like(folder, layout.root), deep=False)
        if layout.format in PER_IMAGE:
            layout.class_lists = nearby.class_lists
            layout.descriptions = _readable_descriptions(nearby.descriptions)
        folder, name = os.path.split(folder)
        is_part = paths.is_role(name) or name.isdecimal() or paths.is_split_folder(name)
        if layout.class_lists or layout.descriptions or not is_part:
            return


def _readable_descriptions(files: list[str]) -> list[Description]:
    """Read those that describe a dataset. A project's other YAML is none of our business."""
    found = []
    for file in files:
        try:
            found.append(read_description(file))
        except YoloError:
            if os.path.basename(file).lower() in ("data.yaml", "dataset.yaml", "obj.data"):
                raise
    return [
        description
        for description in found
        if description.names or description.splits or description.keypoints
    ]
