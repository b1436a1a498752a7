"""Write timm's ImageNet EfficientNet-Lite0 as the .conv.N and start.cfg of the built-in model.

Darknet's relu6 is wrong on a CPU, so the cfg has relu, which ruins the features. The layers are
refitted here to give what they gave with relu6, on crops of unlabelled photographs. Needs the train
extra and safetensors.
"""

import argparse
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from mobile_cfg import FINE, MIDDLE, STAGES, backbone, mobile_voc
from safetensors.numpy import load_file

from yolocli.cli.process import settle_memory
from yolocli.compiler.module import Module
from yolocli.core.memory import reusing_tensors
from yolocli.media.images import Pixels, read_image
from yolocli.network.graph import Network
from yolocli.network.rewrite import network_of
from yolocli.network.tensor import Floats, Stored
from yolocli.network.weights import write_weights
from yolocli.storage.writer import claim_file

Arrays = dict[Stored, Floats]

MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
NORM_KEYS = {"bias": "bias", "scale": "weight", "mean": "running_mean", "variance": "running_var"}
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
BATCH = 48
# The first layers reach 6 most often, so they get a round of their own. Each round has the layers
# whose outputs it matches, the crops' side, the learning rate and the steps.
ROUNDS = (((FINE,), 96, 0.01, 2500), ((FINE, MIDDLE, -1), 192, 0.003, 1500))


def timm_layers() -> Iterator[tuple[str, str]]:
    """Name each convolution and its batch norm, in the cfg's order."""
    yield "conv_stem", "bn1"
    for stage, (_, count, *_) in enumerate(STAGES):
        parts = ("conv_pw", "conv_dw", "conv_pwl") if stage else ("conv_dw", "conv_pw")
        for block in (f"blocks.{stage}.{index}" for index in range(count)):
            yield from ((f"{block}.{part}", f"{block}.bn{n}") for n, part in enumerate(parts, 1))
    yield "conv_head", "bn2"


def read_arrays(path: Path, network: Network) -> Arrays:
    stored = load_file(path)
    # Darknet feeds pixels from 0 to 1, so the first layer takes over their normalisation.
    kernel = stored["conv_stem.weight"] = stored["conv_stem.weight"] / DEVIATION
    stored["bn1.running_mean"] = stored["bn1.running_mean"] + (kernel * MEAN).sum(axis=(1, 2, 3))
    arrays = {}
    nodes = (node for node in network.nodes if node.stored)
    for node, (conv, norm) in zip(nodes, timm_layers(), strict=True):
        for array in node.stored:
            key = f"{conv}.weight" if array.role == "kernel" else f"{norm}.{NORM_KEYS[array.role]}"
            arrays[array] = stored[key].astype(np.float32).reshape(array.shape)
    return arrays


def crops(pictures: list[Pixels], side: int, count: int, dice: random.Random) -> torch.Tensor:
    def crop(pixels: Pixels) -> Pixels:
        top, left = (dice.randint(0, size - side) for size in pixels.shape[:2])
        return pixels[top : top + side, left : left + side]

    batch = np.stack([crop(pixels) for pixels in dice.choices(pictures, k=count)])
    return torch.from_numpy(batch).to(DEVICE).permute(0, 3, 1, 2) / 255


def module(network: Network, arrays: Arrays, layers: Sequence[int]) -> Module:
    """Compute these layers as training does, with each batch's own statistics."""
    nodes = [network.nodes[layer] for layer in layers]
    own = {array: values for array, values in arrays.items() if array.layer <= nodes[-1].index}
    made = Module(network.input, [node.output for node in nodes], own, DEVICE)
    made.training = True
    return made


def errors(teacher: Module, student: Module, images: torch.Tensor) -> torch.Tensor:
    """Return each output's error, as a share of its norm."""
    with torch.no_grad():
        wanted = teacher(images)
    pairs = zip(student(images), wanted, strict=True)
    return torch.stack([(found - own).norm() / own.norm() for found, own in pairs])


def refit(
    teacher: Module, student: Module, batches: Iterator[torch.Tensor], rate: float, steps: int
) -> Arrays:
    learning = [value for value in student.values.values() if value.requires_grad]
    optimizer = torch.optim.Adam(learning, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, steps, pct_start=0.05)
    for images in batches:
        torch.autograd.backward(errors(teacher, student, images).square().sum())
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return {array: value.detach().cpu().numpy() for array, value in student.values.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="efficientnet_lite0.ra_in1k's safetensors")
    parser.add_argument("images", type=Path, help="a folder of photographs")
    options = parser.parse_args()
    settle_memory(training=True)

    original, network = (network_of(backbone(kind).text.encode()) for kind in ("relu6", "relu"))
    arrays = read_arrays(options.weights, network)
    photographs = (read_image(str(path)) for path in sorted(options.images.iterdir())[:2500])
    pictures = [pixels for pixels in photographs if min(pixels.shape[:2]) >= 224]
    dice, fitted = random.Random(0), dict(arrays)
    unseen = crops(pictures[:100], 224, 64, dice)
    for layers, side, rate, steps in ROUNDS:
        teacher = module(original, arrays, layers)
        batches = (crops(pictures[100:], side, BATCH, dice) for _ in range(steps))
        with reusing_tensors():
            fitted |= refit(teacher, module(network, fitted, layers), batches, rate, steps)
        with torch.no_grad():
            plain, mended = (
                errors(teacher, module(network, values, layers), unseen).cpu().numpy().round(2)
                for values in (arrays, fitted)
            )
        print(f"Relative errors: {plain} with relu, and {mended} refitted")
    with claim_file(Path(f"mobile-voc.conv.{len(network.nodes)}")) as claim:
        write_weights(claim, claim.path, network, fitted, seen=0)
    Path("start.cfg").write_text(mobile_voc(trained=False).text)


if __name__ == "__main__":
    main()
