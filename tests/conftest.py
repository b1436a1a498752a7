import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings
from oracle.cases import HEAD_CASES
from PIL import Image
from seeded import seeded_pixels

pytest.register_assert_rewrite("helpers")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Under nohup or a shell's `&` some signals are ignored, also by the commands that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)
for name in "SIGTERM", "SIGHUP":
    signal.signal(getattr(signal, name, signal.SIGTERM), signal.SIG_DFL)

SHARED = Path(os.environ.get("YOLOCLI_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_collection_modifyitems(config, items):
    """Leave the CUDA tests out unless they are asked for. Then they fail if there is no GPU."""
    if "cuda" not in config.option.markexpr:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("cuda")])
        items[:] = [item for item in items if not item.get_closest_marker("cuda")]


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = reporter.stats.get("skipped", [])
    if os.environ.get("YOLOCLI_TEST_DATA") == "none":  # This machine is known to lack it.
        skipped = [each for each in skipped if "public test data" not in str(each.longrepr)]
    if os.environ.get("YOLOCLI_TEST_NO_SKIPS") and skipped:
        reporter.write_line("\nTests were skipped, and YOLOCLI_TEST_NO_SKIPS forbids that.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture
def empty_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("YOLOCLI_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path_factory):
    """Let a worker's tests share one cache, and keep every download on this machine."""
    monkeypatch.setenv("YOLOCLI_CACHE", str(tmp_path_factory.getbasetemp() / "shared-cache"))
    monkeypatch.setenv("YOLOCLI_MIRROR", "unset:")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("YOLOCLI_MODEL", raising=False)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip(f"needs the public test data in {SHARED}; see CONTRIBUTING.md")
    return SHARED


@pytest.fixture
def model(tmp_path):
    """The cfg of a tiny three-class detector, with its weights and names beside it."""
    folder = tmp_path / "model"
    folder.mkdir()
    network, _ = HEAD_CASES["yolo"].write(folder)
    (folder / "case.names").write_text("cat\ndog\ntraffic light\n")
    return network.path


@pytest.fixture
def photos(tmp_path):
    """A folder with a.png, b.jpg and sub/c.png, each of another size."""
    folder = tmp_path / "photos"
    (folder / "sub").mkdir(parents=True)
    for seed, name in enumerate(("a.png", "b.jpg", "sub/c.png")):
        Image.fromarray(seeded_pixels(60 + seed, 40, seed=seed)).save(folder / name)
    return folder
