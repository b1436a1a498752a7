"""The resize that a GPU's graph does by itself, against the one that the CPU is fed by."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import stand_in_for_the_gpu
from seeded import seeded_pixels

from yolocli.compiler.compiled import MODEL
from yolocli.compiler.graphs import ReducedGraph
from yolocli.compiler.lowering import Graph
from yolocli.engines.cuda import CudaEngine
from yolocli.models.description import Description
from yolocli.models.model import Model
from yolocli.network.tensor import Tensor

WIDTH, HEIGHT = 24, 20
# Among them are single rows, images that are thinned before the upload, and black last rows.
SIZES = [(WIDTH, HEIGHT), (1, 1), (1, 70), (70, 1), (300, 9), *((37, h) for h in range(2, 130))]


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.cuda)])
@pytest.mark.parametrize("letterbox", [False, True])
@pytest.mark.parametrize(("channels", "precision"), [(3, "fp32"), (1, "fp32"), (3, "fp16")])
def test_images_of_any_size_share_a_batch(real, letterbox, channels, precision, monkeypatch):
    if not real:
        stand_in_for_the_gpu(monkeypatch)
    described = Description(WIDTH, HEIGHT, channels, letterbox, (), None, precision=precision)
    image = Tensor("input", [], (channels, HEIGHT, WIDTH))

    def as_onnx(target, folder):
        """The network hands back its input, as if each column were a box."""
        path = folder / MODEL
        graph = ReducedGraph(None, path, ()) if described.takes_bytes else Graph(None, path)
        graph.write(image, image.reshape(channels * HEIGHT, WIDTH), "batch")
        return path

    model = Model((), described, SimpleNamespace(key=lambda _: None, as_onnx=as_onnx))
    run = CudaEngine(model, 0, threads=2, batch=4).runner(many=True)
    images = [seeded_pixels(*size)[::-1] for size in SIZES]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda pixels: run(pixels, -1), images))
    for pixels, rows in zip(images, found, strict=True):
        fed = described.feed(pixels)
        expected = fed.transpose(2, 0, 1) / 255 if described.takes_bytes else fed
        tolerance = 1.01 / 255 if described.takes_bytes else 1e-4
        np.testing.assert_allclose(rows.T.reshape(expected.shape), expected, atol=tolerance)
    assert run(images[0], 1.5).shape == (0, channels * HEIGHT)
