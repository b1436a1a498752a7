"""Every kind of layer, by the name of its cfg section."""

from yolocli.network.layers.attention import Sam, ScaleChannels
from yolocli.network.layers.base import Layer
from yolocli.network.layers.convolutional import Convolutional
from yolocli.network.layers.dense import BatchNorm, Connected, Implicit, Local
from yolocli.network.layers.detection import Detection
from yolocli.network.layers.pooling import AvgPool, LocalAvgPool, MaxPool
from yolocli.network.layers.region import Region
from yolocli.network.layers.resample import Crop, Reorg, Reorg3d, Upsample
from yolocli.network.layers.route import Route
from yolocli.network.layers.shortcut import Shortcut
from yolocli.network.layers.simple import Activation, Identity, Logistic, Softmax
from yolocli.network.layers.yolo import GaussianYolo, Yolo

_KINDS: tuple[type[Layer], ...] = (
    *(Convolutional, Connected, Local, BatchNorm, Implicit),
    *(MaxPool, LocalAvgPool, AvgPool, Upsample, Reorg, Reorg3d, Crop),
    *(Route, Shortcut, Sam, ScaleChannels, Identity, Activation, Logistic, Softmax),
    *(Yolo, GaussianYolo, Region, Detection),
)
LAYERS = {name: kind for kind in _KINDS for name in kind.sections}

# Darknet's other sections, with the reason for refusing each.
UNSUPPORTED = {
    **dict.fromkeys(
        ("rnn", "gru", "lstm", "crnn", "conv_lstm", "history"),
        "is a recurrent layer, and yolocli runs only networks that see one image at a time",
    ),
    **dict.fromkeys(
        ("normalization", "lrn", "deconvolutional", "deconv", "l2norm", "iseg"), "is not supported"
    ),
}
