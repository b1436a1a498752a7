"""The HTML reports, in a real browser."""

import pytest
from helpers import ROOT, browser
from labelsets import IMAGE, coco, make, photographs, run, scene
from PIL import Image
from scoring import FAR, record

pytestmark = pytest.mark.slow
EVIL = '</script><img src=x onerror=alert(1)>"'


def visit(page, path):
    """Open a report, and check that it loads nothing and that its pictures are whole."""
    asked = []
    page.on("request", lambda request: request.url.startswith("data:") or asked.append(request.url))
    page.goto(path.as_uri())
    assert asked == [path.as_uri()]
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 9)")


def captions(place):
    return place.locator("figure:visible b").all_inner_texts()


def test_mistakes_are_filtered_and_a_confusion_cell_leads_to_its_pictures(tmp_path):
    cat, evil, name = ("cat", 20, 10, 120, 60), (EVIL, 100, 40, 180, 90), "<b>&'.jpg"
    labels = coco({name: [cat, evil], "b.jpg": [cat]}, ((1, "cat"), (2, EVIL)))
    found = record(name, (0.5, *cat), (0.9, "cat", *evil[1:]), (0.8, EVIL, *FAR)) + record("b.jpg")
    make(
        tmp_path, {"set/c.json": labels, f"set/{name}": IMAGE, "set/b.jpg": IMAGE, "p.jsonl": found}
    )
    both = ("--predictions", tmp_path / "p.jsonl") * 2
    assert run("eval", tmp_path / "set", *both, "--report", tmp_path / "r.html").exit_code == 0
    with browser() as page:
        visit(page, tmp_path / "r.html")
        assert "Side by side" in page.inner_text("body") and name in page.inner_text("body")
        first, second = page.locator("article").all()
        first.get_by_title(f"detected cat, labelled {EVIL}").click()
        assert captions(first) == [f"cat 0.90, labelled {EVIL}"]
        assert len(captions(second)) == 4
        first.locator("[name=class]").select_option(label=EVIL)
        assert len(captions(first)) == 2
        first.locator("[name=kind]").select_option("false_alarm")
        assert captions(first) == [f"{EVIL} 0.80 false"]
        first.get_by_text("Clear").click()
        assert len(captions(first)) == 4


def test_a_check_shows_duplicates_suspects_and_problems(tmp_path):
    pictures = {"train/a": scene(1), "val/<i>": scene(1).reduce(2)}
    photographs(tmp_path / "set", pictures, "2 0.5 0.5 0.4 0.4")
    photographs(
        tmp_path / "set", {"val/c": Image.open(ROOT / "samples/cat.jpg")}, "1 0.5 0.5 0.9 0.9"
    )
    make(tmp_path / "set", {"obj.names": f"cat\ncow\n{EVIL}\n"})
    assert (
        run(
            "check", tmp_path / "set", "-m", "mobile-voc", "--report", tmp_path / "r.html"
        ).exit_code
        == 1
    )
    with browser() as page:
        visit(page, tmp_path / "r.html")
        duplicates, suspects = page.locator(".gallery").all()
        assert captions(duplicates) == ["2 copies in train and val"]
        suspects.locator("[name=kind]").select_option("wrong_class")
        assert captions(suspects)[0].startswith("labelled cow, but looks like cat")
        page.click("summary")
        assert "<i>.jpg" in page.inner_text("li") and EVIL in page.inner_text("table")
