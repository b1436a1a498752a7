"""The peers for `convert`, through their Python APIs, which start faster than their commands.

Usage: peer_convert.py TOOL FROM TO SOURCE OUTPUT, on the folders that convert.py makes.
"""

import sys
from importlib import import_module
from pathlib import Path

tool, source_format, target_format = sys.argv[1:4]
source, output = map(Path, sys.argv[4:])
names = (source / "obj.names").read_text().splitlines()
labels = source / {"voc": "Annotations", "darknet": "labels", "coco": "coco.json"}[source_format]
output.mkdir()

if tool == "globox":
    sets = import_module("globox").AnnotationSet
    if source_format == "darknet":
        dataset = sets.from_yolo_darknet(labels, image_folder=source / "images")
        dataset.map_labels({str(index): name for index, name in enumerate(names)})
    else:
        dataset = (sets.from_pascal_voc if source_format == "voc" else sets.from_coco)(labels)
    if target_format == "darknet":
        dataset.save_yolo_darknet(output, label_to_id={name: n for n, name in enumerate(names)})
    elif target_format == "voc":
        dataset.save_pascal_voc(output)
    else:
        dataset.save_coco(output / "coco.json", auto_ids=True)
elif tool == "labelformat":
    formats = import_module("labelformat.formats")
    if source_format == "darknet":
        dataset = formats.YOLOv8ObjectDetectionInput(source / "data.yaml", "train")
    elif source_format == "voc":
        dataset = formats.PascalVOCObjectDetectionInput(labels, ",".join(names))
    else:
        dataset = formats.COCOObjectDetectionInput(labels)
    if target_format == "darknet":
        formats.YOLOv8ObjectDetectionOutput(output / "data.yaml", "train").save(dataset)
    elif target_format == "voc":
        formats.PascalVOCObjectDetectionOutput(output).save(dataset)
    else:
        formats.COCOObjectDetectionOutput(output / "coco.json").save(dataset)
else:
    coco = import_module("hotcoco").COCO
    if source_format == "darknet":
        dataset = coco.from_yolo(str(labels), images_dir=str(source / "images"))
    else:
        dataset = coco.from_voc(str(source)) if source_format == "voc" else coco(str(labels))
    if target_format == "coco":
        dataset.save(str(output / "coco.json"))
    else:
        (dataset.to_yolo if target_format == "darknet" else dataset.to_voc)(str(output))
