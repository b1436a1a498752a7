"""One step of learning, and everything that a checkpoint must hold to take the next."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from yolocli.compiler.module import Module
from yolocli.core.cores import usable_cores
from yolocli.core.errors import YoloError, check_choice, warn
from yolocli.engines import devices
from yolocli.network.cfg import training_value
from yolocli.network.graph import Network
from yolocli.network.layers.dense import Connected, Local
from yolocli.network.layers.detection import Detection
from yolocli.network.tensor import Floats, Stored
from yolocli.training.loader import Batch
from yolocli.training.losses.choice import loss_for
from yolocli.training.start import inputs_of

_WEIGHT_DECAY = 0.03
_LARGEST_GRADIENT = 100.0
_DENSE_INPUTS = 256
# The average covers about the last tenth of the steps so far, but no more than this many.
_LONGEST_AVERAGE = 2000


class Hardware(NamedTuple):
    device: torch.device
    precision: torch.dtype
    threads: int

    @classmethod
    def prepare(cls, device: str, precision: str, threads: int | None) -> Hardware:
        """Choose the device and precision, and tell PyTorch how to use the machine."""
        check_choice("precision", precision, ("auto", "fp32", "bf16", "fp16"))
        chosen, threads = choose_device(device), threads or usable_cores()
        torch.set_num_threads(threads)
        torch.set_flush_denormal(True)
        torch.backends.cudnn.benchmark = True
        return cls(chosen, choose_precision(precision, chosen), threads)


def choose_device(name: str) -> torch.device:
    index = devices.cuda_index(name)
    if name != "cpu" and (index or 0) < torch.cuda.device_count():
        devices.refuse_two_cudnns()
        return torch.device("cuda", index or 0)
    problem = devices.why_torch_has_no_gpu(torch.version.cuda)
    if index is not None:
        raise YoloError(f"cannot use {name}: {problem}")
    if name == "auto" and devices.has_nvidia_card():
        warn(f"training on the CPU, because the NVIDIA card cannot be used: {problem}")
    return torch.device("cpu")


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """`auto` takes 16 bits only where the hardware computes in them."""
    if name == "auto" and device.type == "cuda":
        name = "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
    elif name == "auto":
        name = "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"
    return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[name]


def _pace(network: Network, array: Stored) -> float:
    """Return an array's share of the learning rate."""
    node = network.nodes[array.layer]
    pace = max(training_value(node.section, "learning_rate", 1), 0)
    # Adam moves every weight alike, so an output moves with the number of its inputs. YOLOv1's
    # dense layers have thousands, and no batch norm to undo that.
    is_dense = isinstance(network.head, Detection) and isinstance(node.layer, Connected | Local)
    if is_dense and array.role == "kernel":
        return pace * min(_DENSE_INPUTS / inputs_of(array), 1)
    return pace


class Learner:
    def __init__(
        self,
        network: Network,
        arrays: Mapping[Stored, Floats],
        device: torch.device,
        precision: torch.dtype,
        frozen: int,
    ) -> None:
        self.steps = 0
        self._device = device
        self._module = Module(network.input, [], arrays, device, precision, frozen=frozen)
        self._module.training = True
        self.follow(network)
        values = self._module.values
        self._live = [value.detach() for value in values.values()]
        self._average = [value.clone() for value in self._live]
        self._learning = [value for value in values.values() if value.requires_grad]
        if not self._learning:
            raise YoloError(f"freezing {frozen} layers leaves nothing to train.")
        alike = defaultdict(list)
        for array, value in values.items():
            if value.requires_grad:
                decays = value.dim() > 1  # Only kernels do in Darknet.
                alike[_pace(network, array), decays].append(value)
        groups = [
            {"params": members, "pace": pace, "weight_decay": _WEIGHT_DECAY * decays}
            for (pace, decays), members in alike.items()
        ]
        self._optimizer = torch.optim.AdamW(groups, fused=True)
        self._scaler = torch.GradScaler(device.type, 256.0, enabled=precision == torch.float16)

    def follow(self, network: Network) -> None:
        """Go on with the same network at another size."""
        self.network, self._loss = network, loss_for(network, self._device)
        # The heads' own convolutions stay in 32 bits: 16 are too few for box coordinates.
        self._module.follow(network.input, self._loss.outputs, set(self._loss.logits))

    def step(self, batch: Batch, rate: float) -> float:
        """Learn from a batch, and return its loss. If that is not a number, nothing is learnt."""
        pixels, labels = batch
        images = torch.from_numpy(pixels).to(self._device).permute(0, 3, 1, 2).float().div_(255)
        loss = self._loss(self._module(images), labels)
        if not math.isfinite(value := loss.item()):
            return value
        self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        self._scaler.unscale_(self._optimizer)
        torch.nn.utils.clip_grad_norm_(self._learning, _LARGEST_GRADIENT, foreach=True)
        for group in self._optimizer.param_groups:
            group["lr"] = rate * group["pace"]
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        self.steps += 1
        torch._foreach_lerp_(
            self._average, self._live, 1 / min(1 + self.steps / 10, _LONGEST_AVERAGE)
        )
        return value

    def is_sound(self) -> bool:
        return all(bool(value.isfinite().all()) for value in self._live)

    def averaged(self) -> dict[Stored, Floats]:
        return {
            array: value.cpu().numpy()
            for array, value in zip(self._module.values, self._average, strict=True)
        }

    def state(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "live": self._live,
            "average": self._average,
            "optimizer": self._optimizer.state_dict(),
            "scaler": self._scaler.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.steps = state["steps"]
        for own, saved in zip(
            self._live + self._average, state["live"] + state["average"], strict=True
        ):
            own.copy_(saved)
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
