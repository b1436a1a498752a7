"""Timing whole processes, and making inputs for them."""

import math
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from yolocli.core.cores import usable_cores
from yolocli.models.catalog import BUILT_IN, BUILT_IN_WEIGHTS, CATALOG, CFG_FOLDER
from yolocli.models.small import SMALL
from yolocli.network.graph import read_network

HERE = Path(__file__).parent
YOLOCLI = Path(sys.executable).with_name("yolocli")
PEER = HERE / "peer_detect.py"
Command = Sequence[object]

# An installed package has its bytecode and a buffered stdout, whatever this shell prefers.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.pop("PYTHONUNBUFFERED", None)

# A process inherits its parent's peak memory, so a small one in between does the measuring.
_MEASURE = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - start} {usage.ru_maxrss}")
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(command: Command) -> Cost:
    """Run a command once, with its output discarded."""
    with tempfile.NamedTemporaryFile("r") as report:
        wrapper = [sys.executable, "-S", "-c", _MEASURE, report.name, *map(str, command)]
        done = subprocess.run(wrapper, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        if done.returncode:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        seconds, peak = map(float, report.read().split())
    return Cost(seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


class Costs(NamedTuple):
    """One value for each round."""

    seconds: NDArray[np.float64]
    megabytes: NDArray[np.float64]


def in_turn(
    commands: Sequence[Command], repeats: int, run: Callable[[Command], Cost] = measure
) -> list[Costs]:
    """Run the commands in turn, so that a drift in the machine's speed hits them alike."""
    rounds = np.array([[run(command) for command in commands] for _ in range(repeats)])
    return [Costs(*costs) for costs in rounds.transpose(1, 2, 0)]


def spread(values: ArrayLike, digits: int = 1, unit: str = "") -> str:
    """Return the median of the rounds, with the lowest and the highest in brackets."""
    low, middle, high = (
        f"{value:,.{digits}f}" for value in np.percentile(np.array(values), (0, 50, 100))
    )
    return f"{middle}{unit} ({low}-{high})"


def median(values: ArrayLike, digits: int = 0) -> str:
    return f"{np.median(np.array(values)):,.{digits}f}"


def folder_costs(
    runs: Sequence[tuple[Command, int]], images: Callable[[int], Path], repeats: int
) -> list[tuple[NDArray[np.float64], Costs, Costs]]:
    """Run each command on one image and on its count of them, in turn with the others.

    Return the milliseconds an image without start-up, and the costs of both runs.
    """
    costs = in_turn([[*command, images(n)] for command, count in runs for n in (1, count)], repeats)
    return [
        (1000 * (many.seconds - one.seconds) / (count - 1), one, many)
        for (_, count), one, many in zip(runs, costs[::2], costs[1::2], strict=True)
    ]


def even(count: float) -> int:
    """Round up to whole rounds of one image for each core, so that no core idles at the end."""
    return math.ceil(max(count, 2) / usable_cores()) * usable_cores()


def linked_images(source: Path | list[Path], count: int, folder: Path) -> Path:
    """Fill `folder` with `count` links to images, or to the JPEGs below `source`, in a cycle."""
    images = source if isinstance(source, list) else sorted(source.absolute().rglob("*.jpg"))
    if not images:
        raise SystemExit(f"{source} has no .jpg files")
    if not folder.exists():
        folder.mkdir()
        for index, image in zip(range(count), cycle(images)):
            os.symlink(image, folder / f"{index:06}{image.suffix}")
    return folder


def darknet_dataset(voc: Path, names: Path, folder: Path, count: int | None = None) -> Path:
    """Convert a devkit folder, and return a .data file that lists its first images for any use."""
    convert = [YOLOCLI, "convert", voc, "--to", "darknet", "--drop-difficult"]
    measure([*convert, "--names", names, "-o", folder])
    listed, data = folder / "all.txt", folder / "all.data"
    listed.write_text("".join(f"{path}\n" for path in sorted(folder.glob("obj/*.jpg"))[:count]))
    lines = f"train={listed}", f"valid={listed}", f"names={names.absolute()}", f"backup={folder}"
    data.write_text("\n".join(("classes=20", *lines)))
    return data


def model_files(name: str, data: Path, scratch: Path) -> tuple[Path, Path]:
    """Return the cfg and weights of a trained model, or of a stock one with seeded weights."""
    if name == BUILT_IN:
        return CFG_FOLDER / f"{name}.cfg", BUILT_IN_WEIGHTS
    if name in SMALL or name not in CATALOG:
        return data / "models" / f"{name}.cfg", data / "models" / f"{name}.weights"
    if name == "yolo9000":
        shutil.copy(data / "upstream-cfg" / "9k.tree", scratch)
    return CATALOG[name].cfg, seeded_weights(CATALOG[name].cfg, scratch / f"{name}.weights")


def seeded_weights(cfg: Path, path: Path) -> Path:
    """Write random weights for a stock network. Like trained ones, they see mostly background.

    One anchor sees faint objects, below the threshold, so that int8 has something to be judged by.
    """
    network, random = read_network(cfg), np.random.default_rng(0)
    before_heads = {node.index - 1 for _, node in network.heads}
    # Unless these are damped, each shortcut doubles the signal until every score is 0 or 1.
    branches = {node.index - 1 for node in network.nodes if node.section.name == "shortcut"}
    with path.open("wb") as stream:
        stream.write(np.array([0, 2, 5, 0, 0], "<i4").tobytes())
        for array in network.stored:
            if array.role == "kernel":
                values = random.normal(0, (array.shape[0] / array.size) ** 0.5, array.size)
                values *= 0.2 if array.layer in branches else 1
            elif array.layer in before_heads:
                values = np.full(array.size, -4.0)
                if array.layer == min(before_heads):
                    values[4:6] = -1.7, 4
            else:
                values = random.normal(array.role in ("scale", "variance"), 0.1, array.size)
            stream.write(values.astype("<f4").tobytes())
    return path


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
