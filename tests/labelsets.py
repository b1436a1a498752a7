"""Writing small datasets by hand, and reading results back without yolocli."""

import io
import json
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from click.testing import CliRunner
from PIL import Image
from seeded import seeded_pixels

from yolocli.cli.main import cli

CAT, DOG = ("cat", 20, 10, 120, 60), ("dog", 100, 40, 180, 90)
CAT_LINE, DOG_LINE = (
    "0 0.350000 0.350000 0.500000 0.500000\n",
    "1 0.700000 0.650000 0.400000 0.500000\n",
)
CORNERS = ("xmin", "ymin", "xmax", "ymax")
IMAGE = (200, 100)


def run(*arguments):
    """Run a command in this process, which is quicker than starting one."""
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def run_with(defaults, *arguments):
    """Run a command with each of the options in `defaults` that the arguments do not give."""
    missing = [word for pair in defaults.items() if pair[0] not in arguments for word in pair]
    return run(*arguments, *missing)


def make(root, files):
    """Write files. A (width, height[, EXIF orientation]) is an image, and a dict is JSON."""
    for number, (name, content) in enumerate(files.items()):
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            exif = Image.Exif()
            exif[0x0112] = content[2] if content[2:] else 1
            Image.new("RGB", content[:2], (128,) * 3).save(
                path, "JPEG", exif=exif, comment=str(number)
            )
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_bytes(
                (content if isinstance(content, str) else json.dumps(content)).encode()
            )
    return root


def xml(*boxes, size=IMAGE, filename="a.jpg", extra=""):
    objects = "".join(
        f"\n<object><name>{name}</name>{extra}<bndbox>"
        + "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(CORNERS, corners, strict=True))
        + "</bndbox></object>"
        for name, *corners in boxes
    )
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>" if size else ""
    return f"<annotation><filename>{filename}</filename>{sides}{objects}</annotation>"


def coco(files, categories=((3, "cat"), (18, "dog"))):
    ids = {name: key for key, name in categories}
    return {
        "images": [
            {"id": n, "file_name": name, "width": 200, "height": 100}
            for n, name in enumerate(files)
        ],
        "categories": [{"id": key, "name": name} for key, name in categories],
        "annotations": [
            {"image_id": n, "category_id": ids[name], "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for n, boxes in enumerate(files.values())
            for name, x1, y1, x2, y2 in boxes
        ],
    }


def voc_boxes(folder):
    """Return the boxes of each xml file below `folder`, by its name there."""
    return {
        path.relative_to(folder).as_posix()[:-4]: [
            (found.findtext("name"), *(float(found.findtext(f"bndbox/{tag}")) for tag in CORNERS))
            for found in ElementTree.parse(path).findall("object")
        ]
        for path in Path(folder).rglob("*.xml")
    }


def boxes_of(dataset):
    return {
        image.name: [
            (dataset.names[b.class_id], *(round(v, 3) for v in b[1:5])) for b in image.labels
        ]
        for image in dataset.images
    }


def write_stand_in(root):
    """A dataset in BCCD's layout, with its classes and its kind of fault."""
    lists = {"train": range(12), "val": range(12, 16), "trainval": range(16), "test": range(16, 20)}
    for name, numbers in lists.items():
        make(root, {f"ImageSets/Main/{name}.txt": "".join(f"cell{n}\n" for n in numbers)})
    (root / "JPEGImages").mkdir()
    for n in range(20):
        Image.fromarray(seeded_pixels(200, 100, seed=n)).save(root / f"JPEGImages/cell{n}.jpg")
        boxes = (
            ("RBC", 5, 5, 40 + n, 50),
            ("WBC", 90, 9, 150, 60 + n),
            ("Platelets", 9, 70, 9 + n, 80),
        )
        make(root, {f"Annotations/cell{n}.xml": xml(*boxes, filename=f"cell{n}.jpg")})


def labelme(*shapes, image="a.jpg"):
    """Each shape is a label, a type, its points, and any further keys."""
    keys = "label", "shape_type", "points"
    listed = [dict(zip(keys, shape, strict=False)) | dict(*shape[3:]) for shape in shapes]
    return {"shapes": listed, "imagePath": image, "imageWidth": 200, "imageHeight": 100}


def cvat(shapes, labels=("dog", "cat")):
    declared = "".join(f"<label><name>{name}</name></label>" for name in labels)
    return (
        f"<annotations><version>1.1</version><meta><job><labels>{declared}</labels></job></meta>\n"
        f'<image id="0" name="a.jpg" width="200" height="100">{shapes}</image></annotations>'
    )


def region(**value):
    return {"original_width": 200, "original_height": 100, "value": value}


def task(*regions, image="/data/upload/1/a.jpg", **more):
    return {"data": {"image": image}, "annotations": [{"result": list(regions)}]} | more


CAT_REGION = region(x=10, y=10, width=50, height=50, rectanglelabels=["cat"])
CAT_BOX = '<box label="cat" xtl="20" ytl="10" xbr="120" ybr="60"/>'
CAT_CSV = "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,100,cat,20,10,120,60\n"
CAT_SHAPE = "cat", "rectangle", [[20, 10], [120, 60]]


def scene(seed, shift=0):
    """A picture with detail of all sizes, as a photograph has. A camera can pan across it."""
    random = np.random.default_rng(seed)
    layers = (
        Image.fromarray(random.integers(0, 256, (rows, 4 * rows, 3), np.uint8)).resize(
            (960, 240), 3
        )
        for rows in (3, 6, 12, 24)
    )
    pixels = np.mean([np.asarray(layer) for layer in layers], axis=0)
    return Image.fromarray(pixels[:, shift : shift + 320].astype(np.uint8))


def photographs(root, pictures, line=CAT_LINE):
    """Save pictures by their names, each with a Darknet label."""
    for name, picture in pictures.items():
        make(root, {f"{name}.txt": line, "obj.names": "cat\ndog\n"})
        picture.save(root / f"{name}.jpg", quality=90)
    return root


def zipped(files, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return stream.getvalue()
