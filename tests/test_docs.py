"""The docs' commands work and print what is shown, and their links lead somewhere."""

import os
import re
import shlex
import shutil
import socket

import guides
import numpy as np
import pytest
import write_reference
from clips import make_clip
from helpers import ROOT
from labelsets import write_stand_in
from PIL import Image

from yolocli import __version__
from yolocli.cli.darknet.arguments import parse
from yolocli.cli.main import cli

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def shell_blocks(page):
    text = page.read_text(encoding="utf-8").replace("\\\n", "")
    return [block.splitlines() for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL)]


@pytest.fixture
def clone(tmp_path):
    """A folder with the parts of a clone that the guides use."""
    if not shutil.which("jq"):
        pytest.skip("needs jq")
    for name in "cfg", "samples", "weights":
        shutil.copytree(ROOT / name, tmp_path / name)
    return tmp_path


def follow(name, folder, changes=(), real_data=True):
    """Run a guide's examples in order, and return what they print."""
    listed, everything = guides.examples(ROOT / "docs/guides" / name), ""
    assert listed[0].output
    for example in listed:
        for old, new in changes:
            example = example._replace(code=example.code.replace(old, new))
        status, printed, errors = guides.run(example, folder)
        assert status == bool(re.search(r"\d faults?\.\n$", printed)), example.code + errors
        if example.output and real_data and not example.varies:
            (words, numbers), shown = map(guides.words_and_numbers, (printed, example.output))
            assert (words, numbers) == (shown[0], pytest.approx(shown[1], rel=0.03)), printed
        assert printed or not example.output, example.code
        everything += printed
    return everything


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run-a-model.md", "deploy.md", "move-from-darknet.md"])
def test_a_guide_that_needs_only_a_clone(name, clone):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    assert "cat" in follow(name, clone, [("5000", port)])


@pytest.mark.slow
def test_the_guide_to_counting(clone, shared):
    person = np.asarray(Image.open(ROOT / "samples/astronaut.jpg").resize((200, 200)))

    def pixels(index):
        picture, x = np.full((360, 1240, 3), 140, np.uint8), min(max(index - 15, 0), 110) * 9
        picture[100:300, x : x + 200] = person
        return np.ascontiguousarray(picture[:, 200:840])

    make_clip(clone / "door.mp4", range(0, 130 * 40, 40), (640, 360), pixels=pixels)
    shutil.copy(shared / "video/car-detection.mp4", clone / "road.mp4")
    printed = follow("count.md", clone, [("rtsp://camera.local/main", "door.mp4")])
    assert len(re.findall(r"road +car +down +2\nroad +car +up +2\n", printed)) == 3
    assert len(list(clone.glob("cars/car/*.jpg"))) == 4
    assert len(re.findall(r"person 1 (came|left)", printed)) == 2
    assert len(list(clone.glob("visits/*.mp4"))) == 1


@pytest.mark.slow
def test_the_guide_to_speed(clone, shared):
    shutil.copy(shared / "video/car-detection.mp4", clone / "road.mp4")
    printed = follow("make-it-fast.md", clone)
    assert len(re.findall(r"road +car +down +2\nroad +car +up +2\n", printed)) == 2


@pytest.mark.slow
def test_the_guide_to_datasets(clone):
    write_stand_in(clone / "BCCD_Dataset" / "BCCD")
    assert "1 fault." in follow("prepare-a-dataset.md", clone, real_data=False)
    assert len(list(clone.glob("cells/obj/*.txt"))) == 20
    assert "classes=3" in (clone / "cells.cfg").read_text().replace(" ", "")


@pytest.mark.slow
def test_the_guide_to_training(clone):
    pytest.importorskip("torch", reason="needs the train extra")
    write_stand_in(clone / "BCCD_Dataset" / "BCCD")
    changes = [("--minutes 5", "--epochs 1 --size 64"), ("minutes=5", "epochs=1, size=64")]
    changes.append(("BloodImage_00410", "cell19"))
    assert "on        4 images" in follow("train.md", clone, changes, real_data=False)
    for made in "counter/history.png", "report/precision-recall.png", "counter-2/counter-2.cfg":
        assert (clone / made).stat().st_size > 1000


def test_every_guide_has_a_test():
    tests = (ROOT / "tests/test_docs.py").read_text(encoding="utf-8")
    assert [name for name in os.listdir(ROOT / "docs/guides") if f'"{name}"' not in tests] == []


def test_the_generated_references_are_up_to_date():
    for path, text in write_reference.pages().items():
        assert path.read_text(encoding="utf-8") == text, "Run `make reference`."


def test_the_changelog_begins_with_this_version():
    assert f"# Changelog\n\n## {__version__}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")


def test_every_example_is_a_valid_command_line():
    helps = [(command.help or "").splitlines() for command in (cli, *cli.commands.values())]
    lines = [
        line for block in [*helps, *(b for p in PAGES for b in shell_blocks(p))] for line in block
    ]
    # Lines with a [ only show a command's form.
    found = (re.search(r"(?:^|\| )yolocli ([^|<>#&[]*)($|[|<>#&])", line.strip()) for line in lines)
    examples = [match[1].replace("$SLURM_ARRAY_TASK_ID", "1") for match in found if match]
    assert len(examples) > 50
    for example in examples:
        name, *arguments = shlex.split(example)
        cli.commands[name].make_context(name, list(arguments))
        if name == "darknet":
            parse(arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"]\(([^):#]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
