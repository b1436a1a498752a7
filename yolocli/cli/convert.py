from typing import TYPE_CHECKING, Any

import click

import yolocli
from yolocli.cli import options, terminal, values
from yolocli.cli.command import command, option
from yolocli.cli.options import DATASET_HELP, FORCE, REPORT_FORMAT
from yolocli.cli.terminal import print_report, print_table, say
from yolocli.cli.values import PATH_OR_DASH, one_of
from yolocli.core.errors import some
from yolocli.datasets.formats import WRITABLE
from yolocli.datasets.source import DatasetSource

if TYPE_CHECKING:
    from yolocli.datasets.tools.convert import ConvertReport


_IMAGES = {"link": " (images are links to the originals)", "copy": " (images copied)", "none": ""}


def _renames(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    renames: dict[str, str] = {}
    for text in texts:
        # "a,b=c" merges two classes, and "a=b,c=d" renames two.
        for item in text.split(",") if text.count("=") > 1 else [text]:
            old, _, new = item.partition("=")
            if not old.strip() or not new.strip():
                raise click.BadParameter(f"{item!r} is not OLD=NEW.")
            renames |= dict.fromkeys(old.split(","), new)
    return renames


@command(
    options.dataset(several=True),
    option("--to", "Write the labels in this format.", one_of(WRITABLE), required=True),
    option(
        "-o --output",
        "Write to this folder, or to this file or - if the result is one file.",
        PATH_OR_DASH,
        "converted-FORMAT",
    ),
    option(
        "--link image_files",
        "Link the images, or copy them where links are not allowed. This is the default.",
        flag_value="link",
        default="link",
    ),
    option("--copy image_files", "Copy the images.", flag_value="copy"),
    option("--no-images image_files", "Write only labels and lists.", flag_value="none"),
    option(
        "--rename OLD=NEW",
        "Rename a class. A,B=NEW merges two, as does a name that exists.",
        str,
        multiple=True,
        callback=_renames,
    ),
    option(
        "--drop A,B",
        "Drop these classes. This and --classes take the names from before any --rename.",
        str,
        multiple=True,
        callback=values.class_list,
    ),
    options.CLASSES,
    option("--drop-difficult", "Drop difficult objects and crowds."),
    option("--drop-repeats", "Drop each box that repeats another of its class in its image."),
    option("--drop-unreadable", "Decode every image, and drop those that are damaged or missing."),
    option("--decimals", "Keep fractions of a pixel in VOC xml, which is otherwise rounded."),
    option(
        "--convention",
        "With voc_label, Darknet labels lie one pixel up and left, as Darknet's "
        "voc_label.py writes them.",
        one_of("plain voc_label"),
        default="plain",
    ),
    REPORT_FORMAT,
    FORCE,
    epilog=DATASET_HELP,
)
def convert(
    dataset: list[DatasetSource], to: str, output: str | None, form: str, **arguments: Any
) -> None:
    """Convert labels to another format, or merge datasets.

    Several datasets are merged by class name. With none, it reads the working directory.

    \b
    Examples:
        yolocli convert --from voc --to darknet
        yolocli convert export/ --to coco -o all.json --rename kitten=cat
        yolocli convert cats/ dogs.zip --to ultralytics -o pets/
        yolocli convert a.xml --to darknet --names obj.names > a.txt
    """
    from yolocli.datasets.discovery.layout import is_label_file

    if output == "-" or (output is None and not dataset[1:] and is_label_file(dataset[0].path)):
        yolocli.write_dataset(dataset, terminal.Stdout(), format=to, **arguments)
    else:
        print_report(yolocli.write_dataset(dataset, output, format=to, **arguments), form, _print)


def _print(report: ConvertReport) -> None:
    sides = {f"read {report.from_}": report.read, f"written {report.to}": report.written}
    rows = [(title, each.images, each.boxes, each.classes) for title, each in sides.items()]
    print_table([("", "images", "boxes", "classes"), *rows], "<>>>")
    say("\n")
    notes = [
        ("output", f"{report.output}{_IMAGES[report.image_files]}"),
        ("classes", some(report.names, 30)),
        ("splits", ", ".join(f"{name} {count:,}" for name, count in report.splits.items())),
        *(("not kept", loss) for loss in report.lost),
    ]
    print_table([note for note in notes if note[1]], "<<")
