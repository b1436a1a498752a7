"""From the options that name a model to the model, of any kind."""

from dataclasses import replace

from yolocli.core.errors import StrPath, YoloError
from yolocli.core.sizes import Size
from yolocli.models.locate import ModelFiles, Names, exported_file, locate_model
from yolocli.models.model import Model, darknet_model
from yolocli.models.onnx_files import onnx_model
from yolocli.network.graph import Network, read_network
from yolocli.network.weights import Weights


def open_model(
    model: StrPath | None,
    weights: StrPath | None,
    names: Names | None,
    size: Size | None,
    classifier: bool = False,
) -> Model:
    """Open a detector, or else a `classifier`."""
    if path := exported_file(model, weights):
        if classifier:
            problem = "an ONNX file is run only as a detector, with 'yolocli detect'."
            raise YoloError(f"{problem} Give a classifier's cfg and weights.", path)
        return _named(onnx_model(path, size), names)
    files = locate_model(model, weights, names)
    return darknet_model(*load_darknet(files, size, classifier), files)


def model_in_training(files: ModelFiles) -> Model:
    """Open weights that will soon be replaced. They are not cached, and not warned about."""
    network = read_network(files.cfg, quiet=True)
    return darknet_model(network, Weights(files.weights_file(), network, passing=True), files)


def load_darknet(
    files: ModelFiles, size: Size | None, classifier: bool = False
) -> tuple[Network, Weights]:
    """Check the cfg before downloading anything for it."""
    network = files.network(size)
    if classifier:
        network.check_classifier()
    else:
        network.check_detector()
    files.fetch()
    return network, Weights(files.weights_file(), network)


def _named(model: Model, names: Names | None) -> Model:
    own = model.description
    if not names:
        return model
    files = ModelFiles(model.path, None, names)
    described = replace(own, names=files.class_names(len(own.names)))
    return replace(model, description=described, name_files=files.name_files)
