"""Time `yolocli train` beside `darknet detector train`, on the same cfg and images."""

import argparse
import re
import tempfile
import time
from pathlib import Path

from harness import YOLOCLI, Command, measure, print_header, print_row

from yolocli import read_dataset
from yolocli.cli.process import settle_memory
from yolocli.core.cores import usable_cores
from yolocli.core.memory import reusing_tensors
from yolocli.models.catalog import CATALOG
from yolocli.network.graph import read_network

BATCH = 16


def rate(short: Command, long: Command, more_images: int) -> float:
    return more_images / (measure(long).seconds - measure(short).seconds)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the public test data")
    parser.add_argument("--darknet", type=Path, help="AlexeyAB's program, with AVX and OpenMP")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        data, out = Path(scratch, "data"), Path(scratch, "run")
        measure([YOLOCLI, "convert", options.data / "voc-sample", "--to", "darknet", "-o", data])
        print_header(
            "Model", "yolocli, images/s", "In fp32", "Darknet", "Ratio", "Loading and loss"
        )
        for cfg in (options.data / "models/yolo-fastest-voc.cfg", CATALOG["yolov4-tiny"].cfg):
            rates = []
            for precision in ("auto", "fp32"):
                # A tenth is held out, which leaves 225 images: 15 steps for one epoch, 57 for four.
                ours = [
                    YOLOCLI,
                    "train",
                    data,
                    "-m",
                    cfg,
                    "-o",
                    out,
                    "--force",
                    "--valid",
                    0.1,
                    "--device",
                    "cpu",
                ]
                ours += ["--precision", precision, "--epochs"]
                rates.append(rate([*ours, 1], [*ours, 4], (57 - 15) * BATCH))
            theirs = 0.0
            if options.darknet:
                commands = []
                for steps in (1, 6):
                    text = re.sub(
                        r"(?m)^(batch|subdivisions|max_batches) *=.*\n",
                        "",
                        (out / "run.cfg").read_text(),
                    )
                    copy = Path(scratch, f"{steps}.cfg")
                    copy.write_text(
                        text.replace("[net]", f"[net]\nbatch={BATCH}\nmax_batches={steps}")
                    )
                    commands.append(
                        [
                            options.darknet,
                            "detector",
                            "train",
                            data / "obj.data",
                            copy,
                            "-dont_show",
                        ]
                    )
                theirs = rate(commands[0], commands[1], 5 * BATCH)
            versus = (f"{theirs:.1f}", f"{rates[0] / theirs:.1f}x") if theirs else ("", "")
            print_row(
                cfg.stem,
                *(f"{value:.0f}" for value in rates),
                *versus,
                f"{overhead(out / 'run.cfg', data):.0%}",
            )


if __name__ == "__main__":
    main()
