"""A compiled libdarknet.so of either fork, through ctypes. AlexeyAB's must not use AVX."""

import ctypes as c
import os

import numpy as np

from yolocli.network.layers.detection import Detection

FLOATS = c.POINTER(c.c_float)
NMS_KINDS = {"greedynms": 1, "diounms": 2, "cornersnms": 3}


class Image(c.Structure):
    _fields_ = (("w", c.c_int), ("h", c.c_int), ("c", c.c_int), ("data", FLOATS))


def _detection_type(fork):
    start = [("box", c.c_float * 4), ("classes", c.c_int)]
    middle = [("prob", FLOATS), ("mask", FLOATS), ("objectness", c.c_float), ("sort", c.c_int)]
    fields = [*start, *middle]
    if fork == "alexeyab":
        tail = [("uc", FLOATS), ("points", c.c_int), ("embeddings", FLOATS), ("rest", c.c_int * 3)]
        fields = [*start, ("best", c.c_int), *middle, *tail]
    return type("Detection", (c.Structure,), {"_fields_": fields})


class Darknet:
    def __init__(self, library, fork, network, weights):
        self.lib, self.fork, self.network = c.CDLL(library), fork, network
        # AlexeyAB's load_network_custom also folds the batch norms, as `detector test` does.
        load = self.lib.load_network_custom if fork == "alexeyab" else self.lib.load_network
        load.restype = c.c_void_p
        self.net = c.c_void_p(load(os.fsencode(network.path), os.fsencode(weights), 0, 1))

    def predict(self, pixels):
        """Resize as `detector test` would, run, and return the last layer's output."""
        height, width, channels = pixels.shape
        planes = np.ascontiguousarray(pixels.transpose(2, 0, 1) / np.float32(255))
        letterbox = self.network.letterbox
        run = (
            self.lib.network_predict_image_letterbox
            if letterbox
            else self.lib.network_predict_image
        )
        run.restype = FLOATS
        output = run(self.net, Image(width, height, channels, planes.ctypes.data_as(FLOATS)))
        return np.ctypeslib.as_array(output, (self.network.nodes[-1].output.size,)).copy()

    def detect(self, pixels, threshold, nms=0.45):
        """Return rows of class, score, x1, y1, x2, y2, in pixels and unclipped."""
        self.predict(pixels)
        head, (height, width) = self.network.head, pixels.shape[:2]
        # YOLOv1's decoder multiplies by the size that it is given, so it gets 1 x 1.
        size = (1, 1) if isinstance(head, Detection) else (width, height)
        count = c.c_int()
        self.lib.get_network_boxes.restype = c.POINTER(_detection_type(self.fork))
        found = self.lib.get_network_boxes(
            *(self.net, *size, c.c_float(threshold), c.c_float(0.5), None, 1, c.byref(count)),
            int(self.network.letterbox),
        )
        arguments = (found, count, head.classes, c.c_float(nms))
        if kind := NMS_KINDS.get(getattr(head, "nms_kind", "")):
            self.lib.diounms_sort(*arguments, kind, c.c_float(head.beta_nms))
        else:
            self.lib.do_nms_sort(*arguments)
        rows = []
        for detection in found[: count.value]:
            x, y, w, h = np.multiply(detection.box, (width, height, width, height)).tolist()
            for class_id, score in enumerate(detection.prob[: head.classes]):
                if score > threshold:
                    rows.append([class_id, score, x - w / 2, y - h / 2, x + w / 2, y + h / 2])
        return sorted(rows, key=lambda row: -row[1])


class _ByValue(c.Structure):
    """Darknet passes its network by value. Bytes beyond the end of it do no harm."""

    _fields_ = (("bytes", c.c_char * 2048),)


def train_one_step(library, network, weights, pixels, labels, result):
    """Let AlexeyAB's Darknet learn from one image, and save its weights as `result`."""
    lib = c.CDLL(library)
    lib.load_network.restype = c.POINTER(_ByValue)
    net = lib.load_network(os.fsencode(network.path), os.fsencode(weights), 0).contents
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1) / np.float32(255))
    truth = _truth(network.head, labels)
    lib.train_network_datum(net, planes.ctypes.data_as(FLOATS), truth.ctypes.data_as(FLOATS))
    lib.update_network(net)
    lib.save_weights(net, os.fsencode(result))


def _truth(head, labels):
    """Lay out rows of class, x1, y1, x2, y2 as Darknet's loaders do."""
    classes = labels[:, 0].astype(int)
    centres, sizes = (labels[:, 1:3] + labels[:, 3:]) / 2, labels[:, 3:] - labels[:, 1:3]
    if isinstance(head, Detection):
        truth = np.zeros((head.side, head.side, 5 + head.classes), np.float32)
        cells, offsets = np.divmod(centres * head.side, 1)
        columns, rows = cells.T.astype(int)
        present = np.ones(len(labels))
        truth[rows, columns] = np.c_[present, np.eye(head.classes)[classes], offsets, sizes]
    else:
        truth = np.zeros((200, 6), np.float32)
        truth[: len(labels), :5] = np.c_[centres, sizes, classes]
    return truth
