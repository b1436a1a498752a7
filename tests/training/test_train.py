"""`yolocli train` on a generated dataset of red and blue boxes."""

import errno
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import STORED, YOLOCLI, contents, write_cfg, yolocli
from labelsets import make, run, run_with, xml
from oracle.cases import conv, net
from PIL import Image
from seeded import seeded_pixels, write_weights

from yolocli.models.locate import locate_model
from yolocli.network.graph import read_network
from yolocli.network.weights import Weights, images_seen

torch = pytest.importorskip("torch", reason="needs the train extra")

from yolocli.training import learner
from yolocli.training import run as training_run

BODY = (
    net(64, 64)
    + " hue=0"
    + "".join(
        conv(n, f"size=3 pad=1 stride={s} batch_normalize=1", "leaky")
        for n, s in ((16, 2), (32, 2), (32, 2), (32, 1), (32, 1))
    )
)
HEADS = {
    "yolo": conv(16) + " [yolo] classes=3 num=2 anchors=9,9,30,30",
    "new-coords": conv(16, "", "logistic")
    + " [yolo] classes=3 num=2 anchors=9,9,30,30 new_coords=1 scale_x_y=2",
    "region": conv(16) + " [region] classes=3 num=2 anchors=1,1,4,4 softmax=1",
    "gaussian": conv(24) + " [Gaussian_yolo] classes=3 num=2 anchors=9,9,30,30",
    "detection": conv(32, "size=3 pad=1 stride=2 batch_normalize=1", "leaky")
    + " [connected] output=117 activation=linear"
    + " [detection] classes=3 coords=4 side=3 num=2 sqrt=1",
}


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    for index in range(80):
        pixels = random.integers(60, 140, (72, 96, 3), np.uint8)
        (w, h), x, y = random.integers(18, 40, 2), random.integers(0, 56), random.integers(0, 32)
        name, colour = (("red", (230, 30, 30)), ("blue", (30, 30, 230)))[index % 2]
        pixels[y : y + h, x : x + w] = colour
        Image.fromarray(pixels).save(root / f"{index}.png")
        make(root, {f"{index}.xml": xml((name, x, y, x + w, y + h), size=(96, 72))})
    return root


@pytest.fixture
def train(shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cfg(tmp_path, BODY + HEADS["yolo"])
    # Otherwise the clock would decide when to validate.
    monkeypatch.setattr(training_run, "_TRAINING_PER_VALIDATION", 1e9)
    return lambda *options, data=shapes: run_with(
        {"-m": "net.cfg", "-o": "out", "--device": "cpu", "--batch": 16}, "train", data, *options
    )


def arrays_in(cfg, path):
    network = read_network(cfg)
    weights = Weights(path, network, partial=True)
    return {array: weights[array] for array in weights.present}


@pytest.mark.parametrize(
    ("head", "options"),
    [
        *((head, ("--precision", "fp32")) for head in HEADS),
        ("yolo", ("--precision", "bf16")),
        *(
            pytest.param(head, ("--device", "cuda", "--precision", p), marks=pytest.mark.cuda)
            for head, p in [*((head, "auto") for head in HEADS), ("yolo", "fp16")]
        ),
    ],
)
@pytest.mark.slow
def test_it_learns_from_nothing_and_eval_agrees(head, options, train, shapes, tmp_path):
    write_cfg(tmp_path, BODY + HEADS[head])
    done = train("--epochs", 70, "--learning-rate", 0.005, *options)
    summary = json.loads(done.stdout)
    first = float((tmp_path / "out/history.csv").read_text().splitlines()[1].split(",")[3])
    assert first < 0.3 and summary["map"] > 0.85
    scored = json.loads(
        run("eval", shapes, "--split", summary["validation_images"], "-m", summary["best"]).stdout
    )
    assert (scored["map"], scored["images"]) == (pytest.approx(summary["map"]), 16)
    assert [entry["name"] for entry in scored["classes"]] == ["blue", "red"]
    assert set((tmp_path / "out/trained-on.txt").read_text().split()).isdisjoint(
        (tmp_path / "out/validated-on.txt").read_text().split()
    )


def test_a_backbone_is_loaded_and_can_be_frozen(train, tmp_path):
    backbone = write_weights(tmp_path / "net.conv.3", read_network(tmp_path / "net.cfg"))
    os.truncate(
        backbone,
        20 + 4 * sum(a.size for a in read_network(tmp_path / "net.cfg").stored if a.layer < 3),
    )
    assert train("-m", "net.conv.3", "--epochs", 1, "--freeze", 2).exit_code == 0
    before, after = (
        arrays_in(tmp_path / "net.cfg", backbone),
        arrays_in(tmp_path / "out/out.cfg", tmp_path / "out/out_last.weights"),
    )
    assert {array.layer for array in before if not np.array_equal(before[array], after[array])} == {
        2
    }


@pytest.fixture
def steps(monkeypatch):
    """The height and width of each step's pictures."""
    shapes, step = [], learner.Learner.step

    def watched(self, batch, rate):
        shapes.append(batch[0].shape[1:3])
        return step(self, batch, rate)

    monkeypatch.setattr(learner.Learner, "step", watched)
    return shapes


def test_random_draws_another_size_every_ten_steps(train, steps, tmp_path):
    write_cfg(tmp_path, BODY + HEADS["region"] + " random=1")
    assert train("--epochs", 3, "--batch", 2, "--size", 128, "--start-size", 128).exit_code == 0
    assert set(steps) == {(side, side) for side in range(96, 193, 32)}  # Within a factor of 1.4.
    assert steps == [size for size in steps[::10] for _ in range(10)][: len(steps)]
    assert read_network(tmp_path / "out/out.cfg").size == (128, 128)


def test_random_leaves_a_network_that_takes_one_size_at_that_size(train, steps, tmp_path):
    write_cfg(tmp_path, BODY + HEADS["detection"] + " random=1")
    assert train("--epochs", 2, "--batch", 2).exit_code == 0
    assert set(steps) == {(64, 64)}


def test_it_ends_with_the_threshold_that_eval_advises_and_a_command_that_runs(train, shapes):
    table = train("--epochs", 12, "--learning-rate", 0.01, "-o", "my run", "--format", "table")
    _, *command = shlex.split(table.stdout.rpartition("try it")[2])
    split = "--split", "my run/validated-on.txt"
    scored = json.loads(run("eval", shapes, *split, *command[2:4]).stdout)
    assert command[4:] == ["--threshold", f"{scored['best_f1']['threshold']:g}"]
    assert run("detect", shapes / "0.png", *command[2:]).exit_code == 0


def test_a_run_grows_from_its_start_size(train, steps, tmp_path):
    assert train("--epochs", 2, "--size", "160x96", "--start-size", 64).exit_code == 0
    assert steps == [size for size in [(32, 64), (64, 96), (64, 128), (96, 160)] for _ in "ab"]
    assert read_network(tmp_path / "out/out.cfg").size == (160, 96)
    before = (tmp_path / "out/out_last.weights").read_bytes()
    write_cfg(tmp_path, BODY + HEADS["detection"])
    assert "Lower --start-size" in train("--start-size", 32, "--force").stderr
    assert (tmp_path / "out/out_last.weights").read_bytes() == before


@pytest.mark.parametrize(("size", "first"), [(128, 128), (384, 192)])
def test_a_cpu_takes_small_steps_and_begins_small(size, first, train, shapes, steps):
    job = "train", shapes, "-m", "net.cfg", "--device", "cpu", "--epochs", 1
    assert run(*job, "--size", size).exit_code == 0
    assert (len(steps), steps[0], steps[-1]) == (64 // 4, (first, first), (size, size))


def test_with_no_model_it_starts_from_the_built_in_one(shapes, tmp_path):
    done = run("train", shapes, "-o", tmp_path / "out", "--size", 64, "--epochs", 1)
    summary, built_in = json.loads(done.stdout), locate_model(None)
    before = arrays_in(built_in.cfg, built_in.weights)
    after = arrays_in(Path(summary["cfg"]), Path(summary["last"]))
    assert all(np.array_equal(before[a], after[a]) for a in before if a.layer <= 16)
    assert Path(summary["names"]).read_text().split() == ["blue", "red"]


def test_an_interrupted_run_resumes_to_the_same_weights(train, tmp_path, monkeypatch):
    train("--epochs", 3, "-o", "whole")
    step = training_run.Run.keep_books

    def interrupted(self, loss):
        step(self, loss)
        if self.stepper.learner.steps == 7:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(training_run.Run, "keep_books", interrupted)
        assert train("--epochs", 3).exit_code == 130
    assert "--force" in train().stderr
    assert "--seed 0" in train("--resume", "--seed", 1).stderr
    assert "--size" in train("--resume", "--size", 96).stderr
    (tmp_path / "out").rename(tmp_path / "moved")
    assert json.loads(train("--resume", "-o", "moved").stdout)["epochs"] == 3
    (tmp_path / "moved").rename(tmp_path / "out")
    assert (tmp_path / "out/out_last.weights").read_bytes() == (
        tmp_path / "whole/whole_last.weights"
    ).read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.slow
def test_a_killed_run_resumes(train, shapes, tmp_path):
    job = "train", shapes, "-m", "net.cfg", "-o", "out", "--batch", "16", "--epochs", "9999"
    with subprocess.Popen(
        [*YOLOCLI, *job],
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        next(line for line in process.stderr if line.startswith("epoch"))
        process.send_signal(signal.SIGKILL)
    done = train("--resume", "--epochs", 4)
    assert (done.exit_code, "Resuming" in done.stderr) == (0, True)
    data = (tmp_path / "out/checkpoint.pt").read_bytes()
    (tmp_path / "out/checkpoint.pt").write_bytes(data[: len(data) // 2])
    assert "damaged" in train("--resume").stderr


def test_a_loss_that_is_no_number_keeps_the_last_good_weights(train, tmp_path, monkeypatch):
    step = learner.Learner.step

    def poisoned(self, batch, rate):
        return step(self, batch, float("nan") if self.steps == 5 else rate)

    monkeypatch.setattr(learner.Learner, "step", poisoned)
    done = train("--epochs", 5)
    assert (done.exit_code, "stopped being a number" in done.stderr) == (1, True)
    assert all(
        np.isfinite(v).all()
        for v in arrays_in(tmp_path / "out/out.cfg", tmp_path / "out/out_last.weights").values()
    )


def test_bad_data_stops_it_before_anything_is_replaced(train, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    train("--epochs", 1, data=data)
    before = {path: path.read_bytes() for path in tmp_path.glob("out/*")}
    (data / "0.xml").unlink()
    assert "has changed" in train("--resume", data=data).stderr
    os.truncate(data / "5.png", 900)
    assert "5.png: cannot read" in train("--force", data=data).stderr
    empty = make(tmp_path / "empty", {"a.xml": xml(), "a.jpg": (200, 100)})
    assert "no labelled objects" in train("--force", data=empty).stderr
    assert "also an input" in train("--force", "-m", "out/out_best.weights").stderr
    assert {path: path.read_bytes() for path in tmp_path.glob("out/*")} == before


def test_the_datasets_own_splits_are_kept(train, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    parts = {"train": range(20), "val": range(20, 25), "test": range(25, 40)}
    make(data, {f"{name}.txt": "".join(f"{n}.png\n" for n in part) for name, part in parts.items()})
    shutil.copy(data / "20.png", data / "0.png")
    assert "on 19 images, validating on 5," in train("--minutes", 0.001, data=data).stderr


def test_yolo_and_region_heads_train_together(train, tmp_path):
    write_cfg(tmp_path, BODY + HEADS["yolo"] + " [route] layers=-3" + HEADS["region"])
    assert json.loads(train("--epochs", 1, "--keep-anchors").stdout)["epochs"] == 1


def test_a_detection_head_needs_a_connected_layer(train, tmp_path):
    head = " [avgpool]" + conv(117) + " [detection] classes=3 coords=4 side=3 num=2"
    write_cfg(tmp_path, BODY + head)
    assert "only right after a [connected] layer" in train().stderr


def test_no_threshold_is_advised_for_a_model_that_finds_nothing(train, tmp_path):
    write_cfg(tmp_path, BODY + HEADS["yolo"].replace("9,9,30,30", "1,1,2,2"))
    summary = json.loads(train("--epochs", 1, "--keep-anchors").stdout)
    assert (summary["map"], summary["threshold"]) == (0, None)


def test_heads_of_two_kinds_are_refused_by_name(train, tmp_path):
    write_cfg(tmp_path, BODY + HEADS["yolo"] + " [route] layers=-3" + HEADS["gaussian"])
    assert "cannot be trained together with a [yolo] head" in train().stderr


@pytest.mark.slow
def test_darknets_train_command_learns_and_goes_on_from_its_last_weights(
    shapes, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert run("convert", shapes, "--to", "darknet", "-o", "set").exit_code == 0
    images = "".join(f"{path}\n" for path in sorted(Path("set").rglob("*.png")))
    data = "train=list.txt\nvalid=list.txt\nnames=a.names\nbackup=kept\nsaveweights=100"
    make(".", {"list.txt": images, "a.names": "blue\nred\nunused\n", "a.data": data})

    def darknet(iterations, *more):
        schedule = f"batch=32 subdivisions=2 max_batches={iterations}"
        write_cfg(tmp_path, BODY.replace("batch=1", schedule) + HEADS["yolo"])
        done = run("darknet", "-nogpu", "detector", "train", "a.data", "net.cfg", *more)
        assert done.exit_code == 0, done.stderr
        return [
            int(n) for n in re.findall(r"^ (\d+): [\d.]+, [\d.]+ avg loss", done.stdout, re.M)
        ], done

    assert darknet(150, "-dont_show")[0] == list(range(1, 151))
    assert sorted(os.listdir("kept")) == [f"net_{n}.weights" for n in ("100", "final", "last")]
    iterations, done = darknet(300, "kept/net_last.weights", "-map")
    assert "also trained on" in done.stderr
    assert iterations == list(range(151, 301))
    assert images_seen(Path("kept/net_final.weights")) == 300 * 32
    # The third class has no labels, and so counts as 0.
    assert float(re.findall(r"mean_average_precision .* = ([\d.]+)", done.stdout)[-1]) > 0.5
    assert Path("kept/net_best.weights").exists() and Path("chart.png").exists()
    assert "-clear" in darknet(300, "kept/net_last.weights")[1].stderr
    final = Path("kept/net_final.weights").read_bytes()
    assert darknet(2, "--save-weights", 2, "kept/net_final.weights", "-clear")[0] == [1, 2]
    assert Path("kept/net_2.weights").exists()
    assert [path.read_bytes() for path in Path("kept").glob("net_final-*")] == [final]


def write_numbered_dataset(root):
    """Release 0.1.0 ordered these classes 10, 2, and made stored/checkpoint-1.pt from them."""
    for n in range(10):
        make(root, {f"{n}.xml": xml(("2" if n % 3 else "10", n, 4, 20 + n, 30), size=(32, 32))})
        Image.fromarray(seeded_pixels(32, 32, seed=n)).save(root / f"{n}.png")
    return root


def test_a_checkpoint_of_version_1_resumes_with_its_own_order_of_classes(tmp_path):
    run_folder = make(tmp_path / "run", {"run.names": "10\n2\n"})
    shutil.copy(STORED / "checkpoint-1.pt", run_folder / "checkpoint.pt")
    data = write_numbered_dataset(tmp_path / "data")
    done = yolocli("train", data, "-o", run_folder, "--resume", "--epochs", 4, "--device", "cpu")
    assert json.loads(done.stdout)["epochs"] == 4
    assert [line.split()[0] for line in done.stderr.splitlines()] == ["Resuming", "epoch"]
    assert (run_folder / "run.names").read_text() == "10\n2\n"
    assert (run_folder / "history.csv").read_text().splitlines()[1].startswith("2.00,0.09,22.2302")


@pytest.mark.parametrize("step", ["_write_weights", "_write_checkpoint"])
def test_a_new_run_that_cannot_save_leaves_the_earlier_one_whole(step, train, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    train("--epochs", 1)
    before = contents("out")
    monkeypatch.setattr(training_run.Run, step, full)
    assert train("--epochs", 1, "--size", 96, "--force").exit_code == 1
    assert contents("out") == before
