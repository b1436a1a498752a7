"""The models that have a name: the built-in one, and where the official ones are published."""

from pathlib import Path
from typing import NamedTuple

import yolocli.cfg as cfg_package
import yolocli.weights as weights_package
from yolocli.models.small import SMALL, Small
from yolocli.storage.files import cache_folder

BUILT_IN = "mobile-voc"
CFG_FOLDER = Path(cfg_package.__file__).parent
BUILT_IN_WEIGHTS = Path(weights_package.__file__).with_name(f"{BUILT_IN}.weights")

_PJREDDIE = "https://data.pjreddie.com/files"
# Since April 2025 this is reported to answer with the site's front page.
_PJREDDIE_BEFORE = "https://pjreddie.com/media/files"
_RELEASES = "https://github.com/AlexeyAB/darknet/releases/download"
_GITHUB = "https://raw.githubusercontent.com"
_SOURCES = f"{_GITHUB}/AlexeyAB/darknet/59596d7880f6504768df41d6daa586f5cb2b932f"
_CLASSES = {"voc": 20, "coco": 80, "9k": 9418}  # Any other dataset is named for its one class.


class Remote(NamedTuple):
    """A published file. It must have one of the sizes and, if any are known, one of the hashes."""

    name: str
    urls: tuple[str, ...]
    sizes: tuple[int, ...]
    hashes: tuple[str, ...] = ()  # As algorithm:digest.

    @property
    def path(self) -> Path:
        return cache_folder() / "models" / self.name


class Official(NamedTuple):
    name: str
    dataset: str
    classes: int
    size: int
    weights: Remote
    companions: tuple[Remote, ...] = ()
    remote_cfg: Remote | None = None  # If the cfg does not come with yolocli.

    @property
    def cfg(self) -> Path:
        return self.remote_cfg.path if self.remote_cfg else CFG_FOLDER / f"{self.name}.cfg"

    @property
    def names(self) -> Path | tuple[str]:
        if self.dataset not in _CLASSES:
            return (self.dataset,)
        listed = (remote.path for remote in self.companions if remote.name.endswith(".names"))
        return next(listed, CFG_FOLDER / f"{self.dataset}.names")

    @property
    def remotes(self) -> tuple[Remote, ...]:
        return (*self.companions, self.weights)


def _model(
    name: str,
    dataset: str,
    size: int,
    urls: tuple[str, ...],
    sizes: tuple[int, ...],
    *hashes: str,
    companions: tuple[Remote, ...] = (),
) -> tuple[str, Official]:
    weights = Remote(f"{name}.weights", urls, sizes, hashes)
    return name, Official(name, dataset, _CLASSES[dataset], size, weights, companions)


def _small(name: str, model: Small) -> tuple[str, Official]:
    cfg, weights = (
        Remote(name + Path(path).suffix, (f"{_GITHUB}/{path}",), (size,), (f"sha256:{digest}",))
        for path, size, digest in (model.cfg, model.weights)
    )
    classes = _CLASSES.get(model.dataset, 1)
    return name, Official(name, model.dataset, classes, model.size, weights, remote_cfg=cfg)


def _pjreddie(stem: str, moved: bool = True) -> tuple[str, ...]:
    """Unless a public record shows that a file has `moved`, its old address is tried too."""
    sites = [_PJREDDIE] if moved else [_PJREDDIE, _PJREDDIE_BEFORE]
    return tuple(f"{site}/{stem}.weights" for site in sites)


def _alexeyab(stem: str, *tags: str) -> tuple[str, ...]:
    return tuple(f"{_RELEASES}/{tag}/{stem}.weights" for tag in tags)


_TREE = Remote(
    "9k.tree",
    (f"{_SOURCES}/data/9k.tree",),
    (140_047,),
    ("sha256:124b05033e928707069995e1b61823c80f10fc14d82f84c9cd5575443b61be54",),
)
_TREE_NAMES = Remote(
    "9k.names",
    (f"{_SOURCES}/cfg/9k.names",),
    (99_137,),
    ("sha256:ec9d79f248c0faff73e84b1980eb0b0ef56ad46005ba0b61bf8ab1d7f844f038",),
)

# Two sizes mean that the length of the file's header is not known. The weights' hashes come from
# third parties, as the authors publish none, and some files were reissued under the same name.
CATALOG = dict(
    [
        _model("yolov1", "voc", 448, _pjreddie("yolov1/yolov1"), (789_312_988,)),
        _model(
            "yolov1-tiny",
            "voc",
            448,
            _pjreddie("yolov1/tiny-yolov1", moved=False),
            (108_399_816, 108_399_820),
        ),
        _model(
            "yolov2",
            "coco",
            416,
            _pjreddie("yolov2"),
            (203_934_260,),
            "sha256:d9945162ed6f54ce1a901e3ec537bdba4d572ecae7873087bd730e5a7942df3f",
        ),
        _model("yolov2-voc", "voc", 416, _pjreddie("yolov2-voc"), (202_704_260, 202_704_264)),
        _model("yolov2-tiny", "coco", 416, _pjreddie("yolov2-tiny"), (44_948_600,)),
        _model(
            "yolov2-tiny-voc",
            "voc",
            416,
            _pjreddie("yolov2-tiny-voc", moved=False),
            (63_471_556,),
            "sha1:24b4bd049fc4fa5f5e95f684a8967e65c625dff9",
        ),
        _model(
            "yolo9000",
            "9k",
            544,
            _pjreddie("yolo9000", moved=False),
            (195_230_020, 195_230_024),
            companions=(_TREE, _TREE_NAMES),
        ),
        _model(
            "yolov3",
            "coco",
            416,
            _pjreddie("yolov3"),
            (248_007_048,),
            "sha256:523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297",
            "sha1:520878f12e97cf820529daea502acca380f1cb8e",
        ),
        _model(
            "yolov3-tiny",
            "coco",
            416,
            _pjreddie("yolov3-tiny"),
            (35_434_956,),
            "sha256:dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c",
        ),
        _model("yolov3-spp", "coco", 608, _pjreddie("yolov3-spp"), (252_209_544,)),
        _model(
            "yolov4",
            "coco",
            608,
            _alexeyab("yolov4", "darknet_yolo_v3_optimal", "yolov4"),
            (257_717_640,),
            "sha256:e8a4f6c62188738d86dc6898d82724ec0964d0eb9d2ae0f0a9d53d65d108d562",
            "sha256:8463fde6ee7130a947a73104ce73c6fa88618a9d9ecd4a65d0b38f07e17ec4e4",
            "sha1:0143deb6c46fcc7f74dd35bf3c14edc3784e99ee",
        ),
        _model(
            "yolov4-tiny",
            "coco",
            416,
            _alexeyab("yolov4-tiny", "darknet_yolo_v4_pre", "yolov4"),
            (24_251_276,),
            "sha256:cf9fbfd0f6d4869b35762f56100f50ed05268084078805f0e7989efe5bb8ca87",
            "sha1:451caaab22fb9831aa1a5ee9b5ba74a35ffa5dcb",
            "sha1:d110379b7b86899226b591ad4affc7115f707157",
        ),
        _model(
            "yolov4-csp",
            "coco",
            512,
            _alexeyab("yolov4-csp", "darknet_yolo_v4_pre"),
            (211_944_840,),
        ),
        _model("yolov7", "coco", 640, _alexeyab("yolov7", "yolov4"), (147_898_248,)),
        _model("yolov7-tiny", "coco", 416, _alexeyab("yolov7-tiny", "yolov4"), (24_967_560,)),
        *(_small(*entry) for entry in SMALL.items()),
    ]
)
NAMES = (BUILT_IN, *CATALOG)
