"""Small public-domain detectors, whose cfgs are downloaded with their weights.

Each file has its address at one commit, its size, and its SHA-256.
"""

from typing import NamedTuple

_FASTEST = "dog-qiuqiu/Yolo-Fastest/96a2900d163196c396e73f3fdab04ca4dd9a2f70"
_FASTEST_2020 = "dog-qiuqiu/Yolo-Fastest/ab429cbacb1bec45a093e2b50a8ccdfe99f865b3"
_MOBILE = "dog-qiuqiu/MobileNet-Yolo/86c05bfc4e508d54a459a469faecc35a113454c1"
_LEBHORYI = "Lebhoryi/Yolo-Fastest/553c78dbe0ca4855e3f11a8b0ad9b39966495d50"


class Small(NamedTuple):
    dataset: str
    size: int  # The input's width.
    cfg: tuple[str, int, str]
    weights: tuple[str, int, str]


SMALL = {
    "yolo-fastest-1.1-coco": Small(
        "coco",
        320,
        (
            f"{_FASTEST}/ModelZoo/yolo-fastest-1.1_coco/yolo-fastest-1.1.cfg",
            9_685,
            "f6df5775c1e862998cf69046eba9265be3ae84dfe8b2caab7529823f0795bf70",
        ),
        (
            f"{_FASTEST}/ModelZoo/yolo-fastest-1.1_coco/yolo-fastest-1.1.weights",
            1_384_268,
            "1c445c42bbd6df63edea2cc69f99667b5650d663ca11e34b116240740cd42890",
        ),
    ),
    "yolo-fastest-1.1-xl-coco": Small(
        "coco",
        320,
        (
            f"{_FASTEST}/ModelZoo/yolo-fastest-1.1_coco/yolo-fastest-1.1-xl.cfg",
            9_696,
            "c458427acc4fbeabceff4528ef7b65b066c0308ce599460f8ba299eba63abad3",
        ),
        (
            f"{_FASTEST}/ModelZoo/yolo-fastest-1.1_coco/yolo-fastest-1.1-xl.weights",
            3_693_964,
            "fac5fb41786c1f38f04972a658443b189f48720d7d117f9a044100e98a35b0c5",
        ),
    ),
    "mnv2-yolov3-nano-coco": Small(
        "coco",
        320,
        (
            f"{_MOBILE}/MobileNetV2-YOLOv3-Nano/COCO/MobileNetV2-YOLOv3-Nano-coco.cfg",
            7_000,
            "f9c93b9167275c94975984c8b1d8adbff990f2e3a983adc79d02e748d6ed763b",
        ),
        (
            f"{_MOBILE}/MobileNetV2-YOLOv3-Nano/COCO/MobileNetV2-YOLOv3-Nano-coco.weights",
            3_564_300,
            "60a6c2a86735fd39ff54d61f9a16f3ac3fe24a8b2e0d7740585bf2b54a5db81a",
        ),
    ),
    "mnv2-yolov3-lite-coco": Small(
        "coco",
        320,
        (
            f"{_MOBILE}/MobileNetV2-YOLOv3-Lite/COCO/MobileNetV2-YOLOv3-Lite-coco.cfg",
            6_810,
            "615deecf89007396390786fb3a60b5b459eab78d89184b56e23e0be36ca27aa8",
        ),
        (
            f"{_MOBILE}/MobileNetV2-YOLOv3-Lite/COCO/MobileNetV2-YOLOv3-Lite-coco.weights",
            8_013_708,
            "6ece8f24ed0a3e8ac41bbe257117619e46f448cf025c2ce9d7571b4817e57ff0",
        ),
    ),
    "yolo-fastest-voc": Small(
        "voc",
        320,
        (
            f"{_FASTEST_2020}/Yolo-Fastest/VOC/yolo-fastest.cfg",
            9_573,
            "d1fa471a67354400564c6210940576c1a1da144ab343ce1fc595341104429605",
        ),
        (
            f"{_FASTEST_2020}/Yolo-Fastest/VOC/yolo-fastest.weights",
            1_262_924,
            "f507b1e9f016e368299f72fe757572e6b4d14fc200d28d380c955c3d3137a6ff",
        ),
    ),
    "mnv2-yolov3-nano-voc": Small(
        "voc",
        320,
        (
            f"{_MOBILE}/MobileNetV2-YOLOv3-Nano/VOC/MobileNetV2-YOLOv3-Nano-voc.cfg",
            7_009,
            "671b726a719f21cb72d80326195be8ab6862361479ee5d1d4528ed68ae9d6a6b",
        ),
        (
            f"{_MOBILE}/MobileNetV2-YOLOv3-Nano/VOC/MobileNetV2-YOLOv3-Nano-voc.weights",
            3_079_020,
            "3dc752a0dee830fb974bfd518d88df924d1eef03868e551786d606cd0f81c210",
        ),
    ),
    "mnv2-yolo-fastest-v2-voc": Small(
        "voc",
        320,
        (
            f"{_MOBILE}/MobileNetV2-YOLO-Fastest/v2/MobileNetV2-YOLO-Fastest-voc-v2.cfg",
            7_172,
            "be6cfeab33629c21ae2abf8572c18f736aa5cb8a5dd5f1ec6ceebb5595282003",
        ),
        (
            f"{_MOBILE}/MobileNetV2-YOLO-Fastest/v2/MobileNetV2-YOLO-Fastest-voc-v2.weights",
            839_476,
            "c8d7be4a9e8cf8c70a8dbe6903d733bff4dd09a1166eda0d6affe917868a5ed0",
        ),
    ),
    "yoloface-500k-v2": Small(
        "face",
        352,
        (
            f"{_MOBILE}/yoloface-500k/v2/yoloface-500k-v2.cfg",
            7_848,
            "29be35a503b18e4cd5ba294399e894923ea308844e7c75e918fdf4c4f340afaf",
        ),
        (
            f"{_MOBILE}/yoloface-500k/v2/yoloface-500k-v2.weights",
            418_516,
            "79e9f096ac99df77bdfbde41dc4dae2c950541f2fe947a30e2b6d80415db9d10",
        ),
    ),
    "lebhoryi-yolo-s-relu-person": Small(
        "person",
        160,
        (
            f"{_LEBHORYI}/Yolo-Fastest/yolo-s_with_relu.cfg",
            2_990,
            "80fcdda32cbfa83759bb61f7f3735cf65fe6334004b8e05a028abb6a8af7c86f",
        ),
        (
            f"{_LEBHORYI}/backup/yolo-s_with_relu_final.weights",
            291_916,
            "38bc80054f9a00b4050616fff94274ad95e1261fb9d64466541fa7c8fc77de70",
        ),
    ),
}
