"""The pieces of training, each against the inference path or arithmetic."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import ROOT, run_layers, write_cfg
from oracle.cases import HEAD_CASES, LAYER_CASES, conv, net
from PIL import Image
from seeded import seeded_pixels

from yolocli.engines.cpu import CpuEngine
from yolocli.models.locate import locate_model
from yolocli.models.model import darknet_model
from yolocli.network.graph import read_network
from yolocli.network.rewrite import network_of, with_classes
from yolocli.network.weights import Weights, write_weights
from yolocli.storage.writer import claim_file

torch = pytest.importorskip("torch", reason="needs the train extra")

from collections import Counter

from labelsets import make, photographs, scene, xml

from yolocli import read_dataset
from yolocli.compiler.module import Module, _batch_norm
from yolocli.datasets.tools.kinship import identical
from yolocli.training import plan
from yolocli.training.augment import Augmenter
from yolocli.training.learner import Learner
from yolocli.training.loader import Loader, Request
from yolocli.training.losses.choice import loss_for
from yolocli.training.losses.targets import NEUTRAL, Assigner
from yolocli.training.recipe import Recipe
from yolocli.training.sizes import Sizes, usual_start
from yolocli.training.start import initial_arrays

CPU = torch.device("cpu")
# Two heads, on grids of 8 x 4 and 4 x 2, with an anchor each.
TWO_HEADS = (
    net(64, 32)
    + conv(7, "stride=8")
    + " [yolo] classes=2 num=2 mask=0 anchors=8,8,32,16 iou_thresh=1"
    " [route] layers=0"
    + conv(7, "stride=2")
    + " [yolo] classes=2 num=2 mask=1 anchors=8,8,32,16 iou_thresh=1"
)


def loaded(case, folder):
    network, path = case.write(folder)
    weights = Weights(path, network)
    images = np.float32(
        [seeded_pixels(*network.size, network.net.channels, seed) / 255 for seed in (0, 1)]
    )
    return (
        network,
        weights,
        {array: weights[array] for array in network.stored},
        images.transpose(0, 3, 1, 2),
    )


@pytest.mark.parametrize("name", LAYER_CASES)
def test_pytorch_and_onnx_runtime_agree_on_each_layer_and_saving_gives_the_same_bytes(
    name, tmp_path
):
    network, weights, arrays, images = loaded(LAYER_CASES[name], tmp_path)
    module = Module(network.input, [network.nodes[-1].output], arrays, CPU)
    (output,) = module(torch.tensor(images))
    np.testing.assert_allclose(
        output.detach(), run_layers(network, weights.path, images), rtol=2e-5, atol=2e-5
    )
    values = {array: value.detach().numpy() for array, value in module.values.items()}
    with claim_file(tmp_path / "again") as claim:
        write_weights(claim, claim.path, network, values, seen=0)
    assert (tmp_path / "again").read_bytes() == weights.path.read_bytes()


@pytest.mark.parametrize("name", HEAD_CASES)
def test_they_agree_on_each_head(name, tmp_path):
    network, weights, arrays, images = loaded(HEAD_CASES[name], tmp_path)
    (output,) = Module(network.input, [network.predictions()], arrays, CPU)(torch.tensor(images))
    expected = CpuEngine(darknet_model(network, weights), 1).predictor(many=False)(
        np.ascontiguousarray(images[1])
    )
    np.testing.assert_allclose(output[1].detach(), expected, rtol=1e-4, atol=2e-5)


def test_the_quick_batch_norm_of_thin_layers_is_close_to_the_plain_one():
    x = torch.randn(16, 8, 64, 64, generator=torch.Generator().manual_seed(0)) * 3 + torch.arange(
        8
    ).view(-1, 1, 1)
    ours, theirs = (
        [torch.zeros(8), torch.ones(8), torch.arange(8.0) / 8, torch.ones(8)] for _ in range(2)
    )
    expected = torch.nn.functional.batch_norm(x, *theirs, True, 0.05)
    np.testing.assert_allclose(_batch_norm(x, *ours), expected, atol=0.07)
    np.testing.assert_allclose(ours[:2], theirs[:2], atol=1e-3)


def test_a_label_goes_to_its_cell_and_best_anchor(tmp_path):
    small, large = [0, 0.5, 0.5, 0.625, 0.75], [1, 0.5, 0, 1, 0.5]
    labels = [np.zeros((0, 5)), np.array([small, large, [NEUTRAL, 0, 0, 1, 1]])]
    targets = Assigner(read_network(write_cfg(tmp_path, TWO_HEADS)))(labels)
    # Column 4 of row 2 in the fine grid, and column 3 of row 0 after its 32 cells.
    assert (targets.image.tolist(), targets.prediction.tolist()) == ([1, 1], [2 * 8 + 4, 32 + 3])
    # The small label has an IoU of 1/8 with the large anchor.
    looser = read_network(write_cfg(tmp_path, TWO_HEADS.replace("iou_thresh=1", "iou_thresh=0.1")))
    assert len(Assigner(looser)(labels).prediction) == 4


@pytest.mark.parametrize(
    ("centre", "cells"),
    [
        pytest.param((4.25, 2.75), {(4, 2), (3, 2), (4, 3)}, id="left-and-below"),
        pytest.param((4.75, 2.25), {(4, 2), (5, 2), (4, 1)}, id="right-and-above"),
        pytest.param((0.25, 3.75), {(0, 3)}, id="corner"),
    ],
)
def test_the_nearest_cells_share_a_label_that_they_can_reach(centre, cells, tmp_path):
    network = read_network(write_cfg(tmp_path, TWO_HEADS.replace("mask", "scale_x_y=2 mask")))
    box = (np.tile(centre, 2) + np.array([-0.25, -0.25, 0.25, 0.25])) / (8, 4, 8, 4)
    targets = Assigner(network)([np.array([[1, *box]])])
    assert sorted(targets.prediction) == sorted(8 * row + column for column, row in cells)
    np.testing.assert_array_equal(targets.xyxy, [box] * len(cells))


def test_a_layer_learns_at_its_own_share_of_the_rate(tmp_path):
    text = TWO_HEADS.replace("stride=8", "stride=8 learning_rate=0.25")
    network = read_network(write_cfg(tmp_path, text))
    arrays = initial_arrays(network, ["a", "b"], None, (), seed=0)
    learner = Learner(network, arrays, CPU, torch.float32, frozen=0)
    learner.step((seeded_pixels(64, 32)[None], [np.array([[0, 0.1, 0.1, 0.5, 0.7]])]), 0.01)
    # Adam's first step moves a value by exactly the rate.
    live = dict(zip(arrays, learner.state()["live"], strict=True))
    moves = [np.abs(live[a].numpy() - arrays[a]).max() for a in arrays if a.role == "bias"]
    assert moves == pytest.approx([0.0025, 0.01], rel=1e-3)


def test_a_wide_dense_layer_of_yolov1_learns_more_slowly(tmp_path):
    network, _, arrays, _ = loaded(HEAD_CASES["v1"], tmp_path)
    learner = Learner(network, arrays, CPU, torch.float32, frozen=0)
    learner.step((seeded_pixels(32, 24)[None], [np.array([[0, 0.1, 0.1, 0.5, 0.7]])]), 0.003)
    matrix = network.stored[-1]
    move = dict(zip(arrays, learner.state()["live"], strict=True))[matrix].numpy() - arrays[matrix]
    # It has 16 x 8 x 6 inputs, which is three times as many as take the whole rate.
    assert np.abs(move).max() == pytest.approx(0.001, rel=0.01)


def test_the_loss_by_arithmetic(tmp_path):
    loss = loss_for(read_network(write_cfg(tmp_path, TWO_HEADS)), CPU)
    boxes, logits = torch.full((1, 4, 40), 0.01), torch.zeros(1, 7, 40)
    # Prediction 20 should find the label and is exact. Number 21 is too, so it is ignored.
    boxes[0, :, 20] = boxes[0, :, 21] = torch.tensor([0.5625, 0.625, 0.125, 0.25])
    value = loss([boxes, logits], [np.array([[0, 0.5, 0.5, 0.625, 0.75]])])
    assert value.item() == pytest.approx((39 + 2) * np.log(2), abs=1e-3)
    assert loss([boxes, logits], [np.zeros((0, 5))]).item() == pytest.approx(40 * np.log(2))


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("letterbox", [False, True])
def test_labels_follow_their_objects_through_augmentation(count, letterbox):
    pixels = np.zeros((90, 120, 3), np.uint8)
    pixels[18:54, 12:60] = 255
    augmenter = Augmenter(
        (96, 64), 3, letterbox, True, True, jitter=0.3, hue=0.2, saturation=2, exposure=1
    )
    example = pixels, np.array([[0, 0.1, 0.2, 0.5, 0.6]])
    scenes = [[example] * count, [(pixels * 0, np.zeros((0, 5)))], [example]] * 30
    with ThreadPoolExecutor(2) as pool:
        painted = augmenter.paint(scenes, np.random.default_rng(0), pool)
    for canvas, labels in zip(*painted, strict=True):
        inner, outer = np.zeros((2, 64, 96), bool)
        for x1, y1, x2, y2 in (labels[:, 1:] * (96, 64, 96, 64)).round().astype(int):
            inner[y1 + 1 : max(y2 - 1, 0), x1 + 1 : max(x2 - 1, 0)] = True
            outer[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1] = True
        white = canvas.min(axis=2) > 200
        assert white[inner].all() and not white[~outer].any()


def test_pictures_are_blended_only_once_they_have_been_seen_often(tmp_path):
    pictures = {str(shade): Image.new("RGB", (64, 32), (shade,) * 3) for shade in (0, 200)}
    images = read_dataset(photographs(tmp_path, pictures)).images
    plain = Augmenter((64, 32), 3, False, False, True, jitter=0, hue=0, saturation=1, exposure=1)
    loader = Loader(images, plain, seed=0, threads=1)

    def blended(step, joined):
        pixels, _ = loader.batch(Request(step, 200, (64, 32), joined))
        return ((pixels == 100).mean(axis=(1, 2, 3)) > 0.05).mean()

    assert (blended(0, joined=True), blended(9, joined=False)) == (0, 0)
    assert 0.15 < blended(9, joined=True) < 0.45


@pytest.mark.parametrize("name", ["v1", "gaussian-center"])
def test_other_heads_too_keep_their_boxes_and_known_classes(name, tmp_path):
    old, weights, arrays, images = loaded(HEAD_CASES[name], tmp_path)
    new = with_classes(old, 2)
    start = initial_arrays(new, ["yeti", "dog"], weights, ["dog", "cat", "car"], seed=0)
    before, after = (
        Module(network.input, [network.predictions()], values, CPU)(torch.tensor(images))[0]
        for network, values in ((old, arrays), (new, start))
    )
    torch.testing.assert_close(after[:, [0, 1, 2, 3, 4, 6]], before[:, :6])


def test_a_new_head_keeps_boxes_objectness_and_known_classes(tmp_path):
    old, weights, arrays, _ = loaded(HEAD_CASES["yolo-no-mask"], tmp_path)
    text = (
        old.path.read_text().replace("classes=3", "classes=2").replace("filters=32", "filters=28")
    )
    new = read_network(write_cfg(tmp_path, text))
    start = initial_arrays(
        new, ["yeti", "Motorcycle"], weights, ["cat", "dog", "motorbike"], seed=0
    )
    before, after = (
        arrays[old.stored[-1]].reshape(4, 8, -1),
        start[new.stored[-1]].reshape(4, 7, -1),
    )
    np.testing.assert_array_equal(after[:, [0, 1, 2, 3, 4, 6]], before[:, [0, 1, 2, 3, 4, 7]])
    np.testing.assert_array_equal(start[new.stored[4]], arrays[old.stored[4]])
    assert 0 < np.abs(after[:, 5]).max() < 0.1


def test_the_hold_out_keeps_near_copies_together_but_can_repeat_an_older_division(tmp_path):
    pictures = {f"{name}{n}": scene(n).reduce(len(name)) for n in range(10) for name in ("a", "bb")}
    dataset = read_dataset(photographs(tmp_path, pictures))
    _, valid = plan.divide(dataset, Recipe())
    assert sorted(Counter(image.name[-1] for image in valid.images).values()) == [2, 2]
    _, older = plan.divide(dataset, Recipe(), identical)
    assert [image.name for image in older.images] == ["a0", "bb4", "bb6", "bb8"]  # As 0.1.0 has it.


@pytest.mark.parametrize(("side", "start"), [(100, 208), (16, 333), (5, None)])
def test_a_run_begins_at_a_size_at_which_its_objects_are_visible(side, start, tmp_path):
    make(tmp_path, {"a.jpg": (416, 416), "a.xml": xml(("a", 1, 1, side, side), size=(416, 416))})
    cfg = locate_model(None).cfg.read_bytes()
    assert usual_start(cfg, read_dataset(tmp_path)) == start


def test_yolov1_stays_at_its_size_though_its_weights_fit_others():
    cfg = (ROOT / "cfg/yolov1-tiny.cfg").read_bytes()
    assert network_of(cfg, (416, 416)).stored == network_of(cfg).stored
    sizes = Sizes(cfg + b"random=1\n", None, seed=0)
    assert {sizes.at(step, 0).size for step in range(0, 500, 10)} == {(448, 448)}


def test_a_batch_norm_before_the_head_follows_its_classes(tmp_path):
    cfg = HEAD_CASES["v1"].cfg.replace("output=208", "output=208 batch_normalize=1")
    network, weights, arrays, images = loaded(HEAD_CASES["v1"]._replace(cfg=cfg), tmp_path)
    start = initial_arrays(network, ["c", "a", "b"], weights, ["a", "b", "c"], seed=0)
    before, after = (
        Module(network.input, [network.predictions()], values, CPU)(torch.tensor(images))[0]
        for values in (arrays, start)
    )
    torch.testing.assert_close(after, before[:, [0, 1, 2, 3, 4, 7, 5, 6]])
