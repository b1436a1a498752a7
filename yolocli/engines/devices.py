"""Which NVIDIA GPUs there are, and why one cannot be used."""

import ctypes
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

from yolocli.compiler.ort import ON_HOST, Session, onnxruntime, open_session, session_options
from yolocli.core.errors import YoloError
from yolocli.engines.names import check_device

CUDA = "CUDAExecutionProvider"
_INSTALL = (
    "Install the cuda extra (driver 580 or later) or the cuda12 extra. See docs/reference/gpu.md."
)


class CudaError(YoloError):
    """CUDA cannot be used. The message is the reason."""


def cuda_index(device: str) -> int | None:
    """Return the GPU that `device` asks for, or None for `auto` and `cpu`."""
    kind, _, number = check_device(device, cuda_only=True).partition(":")
    return int(number or 0) if kind == "cuda" else None


def why_torch_has_no_gpu(built_for: str | None) -> str:
    """`built_for` is the version of CUDA or ROCm in PyTorch."""
    if built_for:
        return "PyTorch finds no such GPU."
    return (
        "this PyTorch was built without CUDA, as PyPI's is for Windows. Install one that has it, "
        "with the command from https://pytorch.org/get-started/locally/"
    )


def has_nvidia_card() -> bool:
    """Tell whether a card is there for us to use, even if nothing can drive it.

    ONNX Runtime cannot say: its GPU wheel reports CUDA on any machine.
    """
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if sys.platform != "linux":
        return _driver() is not None
    if os.path.exists("/dev/nvidiactl") or (os.path.exists("/dev/dxg") and _driver()):  # dxg: WSL.
        return True
    with suppress(OSError):
        for device in Path("/sys/bus/pci/devices").iterdir():
            if (device / "vendor").read_text().startswith("0x10de"):
                return True
    return False


def cuda_count() -> int:
    """Ask the driver how many GPUs it offers."""
    driver = _driver()
    if driver is None:
        raise CudaError("no NVIDIA driver is installed, or this container was not given it.")
    count = ctypes.c_int()
    if status := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        raise CudaError(f"the NVIDIA driver offers no GPU (CUDA error {status}). Try nvidia-smi.")
    return count.value


def refuse_two_cudnns() -> None:
    """NVIDIA's packages for CUDA 12 and 13 put cuDNN in the same files, so one of them is lost."""
    from importlib import metadata

    if all(list(metadata.distributions(name=f"nvidia-cudnn-cu{version}")) for version in (12, 13)):
        raise CudaError(
            "the cuDNNs for CUDA 12 and 13 have overwritten each other, as when the cuda12 extra "
            "meets PyPI's PyTorch.\nMake a new environment, as docs/reference/gpu.md shows."
        )


def open_cuda_session(model: Path, index: int, batch: int) -> Session:
    """Load a model on one GPU, for batches of one size. It never ends up on the CPU instead."""
    if CUDA not in onnxruntime.get_available_providers():
        raise CudaError(
            "this ONNX Runtime was built without CUDA. On Linux and Windows, uninstall both "
            "onnxruntime and onnxruntime-gpu, then install onnxruntime-gpu alone."
        )
    if index >= (count := cuda_count()):
        raise CudaError(f"there is no GPU {index}: the driver offers {count}, numbered from 0.")
    refuse_two_cudnns()
    with redirect_stdout(io.StringIO()) as said:  # It reports failures by printing them.
        onnxruntime.preload_dlls()
    onnxruntime.set_default_logger_severity(4)
    options = session_options(threads=1)
    options.add_free_dimension_override_by_name("batch", batch)
    options.enable_mem_pattern = False  # It would keep a plan for each size of upload.
    options.add_session_config_entry("session.layer_assignment_settings", f"cpu({ON_HOST})")
    # TF32 has a 10-bit mantissa, which is too few for Darknet's boxes.
    settings = {"device_id": str(index), "use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
    with explained(batch):
        session = open_session(model, options, (CUDA, settings))
    # With its libraries missing, ONNX Runtime succeeds on the CPU even when told not to fall back.
    if CUDA not in session.get_providers():
        detail = said.getvalue().strip().partition("\n")[0] or "no reason given"
        raise CudaError(f"the CUDA and cuDNN libraries did not load ({detail}).\n{_INSTALL}")
    return session


@contextmanager
def explained(batch: int) -> Iterator[None]:
    """Turn a failure of ONNX Runtime on a GPU into its cause and cure. They share no base class."""
    try:
        yield
    except Exception as error:
        said = str(error).strip()
        if re.search("out of memory|Failed to allocate|ALLOC_FAILED|ALLOCATION_FAILED", said):
            cure = f"Lower --batch from {batch}" if batch > 1 else "Lower --size"
            reason = f"the GPU is out of memory. {cure}, or stop other programs that use it."
        elif library := re.search(r"(?:lib)?cu\w+\.(?:so(?:\.\d+)*|dll)", said):
            reason = f"NVIDIA's library {library[0]} did not load.\n{_INSTALL}"
        elif re.search("no kernel image|ARCH_MISMATCH|driver version is insufficient", said):
            reason = f"this CUDA does not suit the card or its driver.\n{_INSTALL}"
        else:
            reason = f"CUDA failed: {said.partition('\n')[0][:300]}"
        raise CudaError(reason) from error


def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
