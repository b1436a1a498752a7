"""Time `yolocli train` beside `darknet detector train`, on the same cfg and images."""

import argparse
import re
import tempfile
import time
from pathlib import Path

from harness import (
    YOLOCLI,
    Command,
    darknet_dataset,
    in_turn,
    measure,
    print_header,
    print_row,
    spread,
)

from yolocli import read_dataset
from yolocli.cli.process import settle_memory
from yolocli.core.cores import usable_cores
from yolocli.core.memory import reusing_tensors
from yolocli.models.catalog import CATALOG, CFG_FOLDER
from yolocli.network.graph import read_network

BATCH, IMAGES = 16, 64  # A fifth of 80 images is held out.


@reusing_tensors()
def overhead(cfg: Path, data: Path) -> float:
    """Return the share of a step that goes to loading, augmentation and the loss."""
    import torch

    from yolocli.training import augment, learner, loader, start
    from yolocli.training.losses.choice import loss_for

    settle_memory(training=True)
    dataset, network, cpu = read_dataset(data), read_network(cfg), torch.device("cpu")
    batches = loader.Loader(dataset.images, augment.Augmenter.of(network), 0, usable_cores())
    batches.read_all()
    arrays = start.initial_arrays(network, dataset.names, None, (), 0)
    model = learner.Learner(network, arrays, cpu, learner.choose_precision("auto", cpu), 0)
    measure_loss = loss_for(network, cpu)
    aside = whole = 0.0
    for step in range(8):
        times = [time.perf_counter()]
        batch = batches.batch(loader.Request(step, BATCH, network.size, joined=True))
        times.append(time.perf_counter())
        model.step(batch, 1e-4)
        times.append(time.perf_counter())
        outputs = [torch.rand(BATCH, *x.shape, requires_grad=True) for x in measure_loss.outputs]
        torch.autograd.grad(measure_loss(outputs, batch[1]), outputs)
        if step > 1:
            aside += times[1] - times[0] + time.perf_counter() - times[2]
            whole += times[2] - times[0]
    return aside / whole


def darknet_run(darknet: Path, data: Path, cfg: Path, steps: int) -> Command:
    text = re.sub(r"(?m)^(batch|subdivisions|max_batches) *=.*\n", "", cfg.read_text())
    copy = data.with_name(f"{steps}.cfg")
    copy.write_text(text.replace("[net]", f"[net]\nbatch={BATCH}\nmax_batches={steps}"))
    return [darknet, "detector", "train", data, copy, "-dont_show"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the public test data")
    parser.add_argument("--darknet", type=Path, help="AlexeyAB's program, with AVX and OpenMP")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        voc, names = options.data / "voc-sample", CFG_FOLDER / "voc.names"
        data = darknet_dataset(voc, names, Path(scratch, "data"), IMAGES * 5 // 4)
        listed, out = data.with_suffix(".txt"), Path(scratch, "run")
        print_header("Model", "yolocli, images/s", "Darknet", "Ratio", "Loading and loss")
        # Each has enough epochs for a few seconds more than a run of one.
        models = {options.data / "models/yolo-fastest-voc.cfg": 9, CATALOG["yolov4-tiny"].cfg: 2}
        for cfg, epochs in models.items():
            train = [YOLOCLI, "train", listed, "-m", cfg, "-o", out, "--force"]
            train += ["--valid", 0.2, "--device", "cpu", "--batch", BATCH, "--epochs"]
            commands: list[Command] = [[*train, 1], [*train, epochs]]
            measure(commands[0])
            if options.darknet:
                commands += [darknet_run(options.darknet, data, out / "run.cfg", n) for n in (1, 2)]
            short, long, *peer = (c.seconds for c in in_turn(commands, options.repeats))
            ours, versus = (epochs - 1) * IMAGES / (long - short), ["", ""]
            if peer:
                theirs = BATCH / (peer[1] - peer[0])
                versus = [spread(theirs), spread(ours / theirs, 1, "x")]
            print_row(cfg.stem, spread(ours), *versus, f"{overhead(out / 'run.cfg', listed):.0%}")


if __name__ == "__main__":
    main()
