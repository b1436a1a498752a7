"""The root command, `info`, and the installed package."""

import json
import os
import re
import signal
import subprocess
import sys

import click
import pytest
from helpers import ROOT, YOLOCLI, yolocli
from labelsets import run

from yolocli import __version__
from yolocli.cli.main import cli


@pytest.mark.parametrize("command", ["", *cli.commands])
def test_help_imports_no_numerical_library(command):
    done = yolocli(*command.split(), "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "Example" in done.stdout
    assert imported & {
        "click",
        "numpy",
        "cv2",
        "PIL",
        "onnx",
        "onnxruntime",
        "rich",
        "av",
        "torch",
    } == {"click"}


def test_version():
    assert yolocli("--version").stdout == f"yolocli, version {__version__}\n"


def test_shell_completion_offers_models():
    request = {
        "_YOLOCLI_COMPLETE": "bash_complete",
        "COMP_WORDS": "yolocli detect -m yolov7",
        "COMP_CWORD": "3",
    }
    assert yolocli(env=os.environ | request).stdout.split() == ["plain,yolov7", "plain,yolov7-tiny"]


def test_every_package_goes_into_the_wheel():
    packages = {
        ".".join(path.parent.relative_to(ROOT).parts)
        for path in ROOT.glob("yolocli/**/__init__.py")
    }
    assert packages <= set(re.findall(r'"(yolocli[\w.]*)"', (ROOT / "pyproject.toml").read_text()))


def test_info_needs_no_download_and_has_darknets_figures():
    report = json.loads(yolocli("info", "yolov3").stdout)
    assert (len(report["layers"]), report["classes"], report["names"][16]) == (107, 80, "dog")
    assert report["parameters"] == (248_007_048 - 20) / 4
    assert report["bflops"] == pytest.approx(65.86, abs=0.02)
    assert report["layers"][82]["output"] == {"channels": 255, "height": 13, "width": 13}
    assert (report["weights_fit"], report["devices"][0]["works"]) == (None, True)


def test_info_says_whether_the_weights_fit(model):
    assert "case.weights (fits)" in yolocli("info", "-m", model, "--format", "table").stdout
    os.truncate(model.with_suffix(".weights"), 1001)
    done = yolocli("info", "-m", model)
    assert (done.returncode, json.loads(done.stdout)["weights_fit"]) == (1, False)
    assert "1,001 bytes" in done.stderr


def test_train_without_pytorch_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    done = run("train", ".")
    assert (done.exit_code, ".[train]" in done.stderr) == (1, True)


@pytest.mark.parametrize("name", cli.commands)
def test_every_option_says_what_it_is_for(name):
    options = [each for each in cli.commands[name].params if isinstance(each, click.Option)]
    assert [each.name for each in options if (each.help or "[")[0] == "["] == []


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("anchors . --plot a.svg", ".png"),
        ("check . --draw a.jpg", "takes a folder"),
        ("convert . --to voc --format coco", "convert's --to"),
        ("eval . --worst 3", "needs --draw"),
        ("detect . --tile-overlap 0.7", "from 0 to 0.5"),
    ],
)
def test_a_likely_slip_gets_a_pointer(line, said):
    done = run(*line.split())
    assert (done.exit_code, said in done.stderr) == (2, True)


@pytest.mark.parametrize("module", ["click", "numpy", "onnxruntime"])
def test_ctrl_c_while_starting_gives_no_traceback(module, model):
    command = [*YOLOCLI, "detect", "-", "-m", model]
    timed = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=timed, text=True, **pipes) as process:
        next(line for line in process.stderr if line.split()[-1].startswith(module))
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode in (130, -signal.SIGINT)


def test_ctrl_c_is_not_lost_in_a_library_that_swallows_it(model, tmp_path):
    (tmp_path / "simplejpeg.py").write_text(
        "import signal\ntry:\n    signal.raise_signal(signal.SIGINT)\nexcept:\n    pass\n"
    )
    command, found = [*YOLOCLI, "detect", "-", "-m", model], {"PYTHONPATH": str(tmp_path)}
    with subprocess.Popen(command, env=os.environ | found, stdin=subprocess.PIPE) as process:
        assert process.wait(60) == 130


@pytest.mark.parametrize(
    "line",
    [
        "detect . -m a.cfg --model b.cfg",
        "eval . --plots a --plots b",
        "video a.mp4 --threshold 0.3 --threshold=0.4",
        "convert --to voc --link --copy",
    ],
)
def test_two_values_for_one_option_are_refused(line):
    done = run(*line.split())
    assert (done.exit_code, "one" in done.stderr) == (2, True)


def test_one_value_may_be_given_twice(model, photos):
    options = "-m", model, "--threshold", "0.5", "-m", model, "--threshold", ".50", "-q", "-q"
    assert run("detect", photos, *options).exit_code == 0
