"""What reading or converting a dataset has to tell, and how to tell it in a few lines."""

from collections.abc import Container, Iterable
from typing import Literal, NamedTuple

from yolocli.core.errors import Location, YoloError, some, warn

# "error" cannot be settled, "fault" was repaired or worked around, and "note" is no defect.
Severity = Literal["error", "fault", "note"]

KINDS: dict[str, tuple[Severity, str]] = {
    "invalid": ("error", "Cannot be read"),
    "unmatched-class": ("error", "Classes that the given class list lacks"),
    "clipped": ("fault", "Boxes that ran past the image, and were clipped"),
    "reversed": ("fault", "Boxes with reversed corners, which were swapped"),
    "empty": ("fault", "Boxes with no area inside the image, which were left out"),
    "size": ("fault", "Sizes that disagree with the image, whose own size was used"),
    "unreadable": ("fault", "Images that cannot be read"),
    "no-image": ("fault", "Labels whose image was not found"),
    "no-labels": ("fault", "Images with no label file"),
    "listed": ("fault", "Listed images that were not found"),
    "unlisted-class": ("fault", "Classes missing from the class list, which were added at its end"),
    "one-line": ("fault", "Lines that hold several boxes, which were read as Darknet reads them"),
    "duplicate": ("fault", "Boxes that repeat another of their image"),
    "leak": ("fault", "Images that are in more than one split, or whose copies or neighbours are"),
    "copy": ("note", "Images that are copies of another in their split"),
    "seam": ("note", "Frames at the cuts where a video passes from one split to another"),
    "tiny": ("note", "Boxes under 2 pixels wide or high at an input of 416"),
    "exif": ("note", "Images turned by EXIF, whose labels were taken as upright"),
    "turned": (
        "note",
        "Images turned by EXIF, whose labels fit only the stored image and were turned",
    ),
    "polygon": ("note", "Polygons, which were read as their enclosing boxes"),
    "scored-polygon": ("note", "Polygons with a score, which were read as their enclosing boxes"),
    "tracked": ("note", "Boxes with a score and a track's number, which was left out"),
    "rotated": ("note", "Turned boxes, which were read as the upright boxes that enclose them"),
    "keypoints": ("note", "Boxes with keypoints, which were left out"),
    "shapes": ("note", "Points, lines, tags and other marks with no box, which were left out"),
    "not-done": ("note", "Tasks that were skipped or have no annotation, which were left out"),
    "versions": (
        "note",
        "Tasks with several annotations, of which the ground truth or else the latest was read",
    ),
    "parts": ("note", "Objects with <part> boxes, which are not objects and were left out"),
    "masks": ("note", "Files with segmentation masks, which were left out"),
    "score-last": (
        "note",
        "Lines with a sixth column, read as a score in last place (see --score-column)",
    ),
    "score-second": (
        "note",
        "Lines with a sixth column, read as a score in second place (see --score-column)",
    ),
    "same-name": ("note", "Categories with the name of another, which were merged with it"),
    "numbered": ("note", "No class list was found, so classes are numbers (see --names)"),
    "sorted": (
        "note",
        "No class list was found, so the order is that of the folder's sorted names (see --names)",
    ),
    "unsplit": ("note", "Labels in none of the dataset's splits"),
    "not-there": ("note", "Folders or lists that a description names, but that are not there"),
    "unknown-image": (
        "fault",
        "Detections for images that are not in the dataset, which were left out",
    ),
    "no-predictions": (
        "fault",
        "Images with no record among the detections, whose objects count as missed",
    ),
    "also": ("note", "Labels in another format, which were passed over (see --from)"),
    "twin": ("note", "Images with the stem of one that a list names, which were ignored"),
    "ignored": ("note", "Files that are not labels, and were ignored"),
}


class Finding(NamedTuple):
    kind: str
    file: str
    line: int = 0
    detail: str = ""

    @property
    def severity(self) -> Severity:
        return KINDS[self.kind][0]

    @property
    def place(self) -> str:
        return str(Location(self.file, self.line)) if self.line else self.file

    @classmethod
    def of(cls, kind: str, error: YoloError) -> Finding:
        where = error.where
        file, line = where if isinstance(where, Location) else (where or "", 0)
        return cls(kind, str(file), line, error.problem)


def by_kind(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    groups: dict[str, list[Finding]] = {kind: [] for kind in KINDS}
    for finding in findings:
        groups[finding.kind].append(finding)
    return {kind: group for kind, group in groups.items() if group}


def summary(group: list[Finding], examples: int = 3) -> str:
    """Sum up findings of one kind in a line."""
    places = [
        f.place + (f" ({f.detail.rstrip('.')})" if f.detail else "") for f in group[:examples]
    ]
    more = f", and {len(group) - examples:,} more" if len(group) > examples else ""
    return f"{KINDS[group[0].kind][1]} ({len(group):,}): {', '.join(places)}{more}."


def report(
    findings: Iterable[Finding], fatal: Iterable[str] = (), told: Container[Finding] = ()
) -> None:
    """Raise the first error, or the first of the `fatal` kinds, or else warn of everything."""
    groups = by_kind(findings)
    if errors := groups.get("invalid"):
        more = f"\n{len(errors) - 1:,} more cannot be read; 'yolocli check' lists them."
        raise YoloError(errors[0].detail + (more if errors[1:] else ""), errors[0].place)
    if unmatched := groups.get("unmatched-class"):
        raise YoloError(
            "this class list lacks these classes of the dataset: "
            f"{some([finding.detail for finding in unmatched], 5)}.\n"
            "Add them to it, or match them with 'yolocli convert --rename OLD=NEW'.",
            unmatched[0].file,
        )
    for kind in fatal:
        if kind in groups:
            raise YoloError(
                f"some files of the dataset are missing or damaged. {summary(groups[kind])}"
            )
    for group in groups.values():
        if news := [finding for finding in group if finding not in told]:
            warn(summary(news))
