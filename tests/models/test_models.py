"""The official models: their cfgs, and downloading them from a server on this machine."""

import hashlib
import json
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock

import pytest
import write_cfgs
from helpers import records, yolocli
from seeded import write_weights

from yolocli import Detector, Observer, YoloError, YoloWarning, describe_model
from yolocli.models.catalog import CATALOG, CFG_FOLDER, Remote
from yolocli.models.download import download
from yolocli.models.locate import locate_model
from yolocli.models.small import SMALL
from yolocli.network.graph import read_network
from yolocli.network.tensor import walk

BODY = bytes(range(256)) * 4000
REMOTE = Remote(
    "a.weights",
    ("https://example.org/a.weights",),
    (len(BODY),),
    ("sha256:" + "0" * 64, "sha1:" + hashlib.sha1(BODY).hexdigest()),
)


@pytest.fixture
def server(monkeypatch, empty_cache):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests.append(self.path)
            self.send_response(httpd.status)
            self.send_header("Content-Length", str(httpd.length or len(httpd.body)))
            self.end_headers()
            self.wfile.write(httpd.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.requests, httpd.status, httpd.body, httpd.length = [], 200, BODY, None
        monkeypatch.setenv("YOLOCLI_MIRROR", f"http://me:secret@127.0.0.1:{httpd.server_port}/m/")
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def graph(path):
    """Everything that decides the boxes: each operation, its settings and its inputs."""
    network = read_network(path)
    tensors = walk([network.predictions()])
    number = {tensor: index for index, tensor in enumerate(tensors)}
    operations = [
        (
            *(tensor.op, tensor.shape, [number[source] for source in tensor.inputs]),
            {
                key: value.tobytes() if hasattr(value, "tobytes") else value
                for key, value in tensor.attrs.items()
            },
        )
        for tensor in tensors
    ]
    head = network.head
    return network.net, network.stored, operations, head.nms_exponent, getattr(head, "tree", None)


@pytest.mark.parametrize("name", [name for name in CATALOG if name not in SMALL])
def test_cfg_gives_the_same_graph_as_upstreams(name, shared):
    fork = "pjreddie" if name.startswith("yolov1") else "alexeyab"
    assert graph(CATALOG[name].cfg) == graph(shared / "upstream-cfg" / fork / f"{name}.cfg")


@pytest.mark.parametrize("name", [name for name in CATALOG if name not in SMALL])
def test_cfg_is_current_and_fits_the_published_size(name):
    model = CATALOG[name]
    network = read_network(model.cfg)
    assert model.cfg.read_text() == write_cfgs.render(name)
    assert (network.size, network.head.classes) == ((model.size, model.size), model.classes)
    assert {size - 4 * network.parameters for size in model.weights.sizes} <= {16, 20}


@pytest.mark.parametrize("name", ["coco.names", "voc.names"])
def test_class_names_are_upstreams(name, shared):
    ours, theirs = (folder / name for folder in (CFG_FOLDER, shared / "upstream-cfg"))
    assert ours.read_text().splitlines() == theirs.read_text().splitlines()


def test_a_file_is_fetched_once_even_by_several_callers(server):
    seen = []

    class Watcher(Observer):
        def finished(self, progress):
            seen.append((progress.unit, progress.done, progress.total))

    def fetch(_):
        with Watcher():
            download(REMOTE)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(fetch, range(3)))
    assert REMOTE.path.read_bytes() == BODY
    assert server.requests == ["/m/a.weights"]
    assert seen == [("byte", len(BODY), len(BODY))]


def test_a_cut_file_in_the_cache_is_fetched_again(server):
    download(REMOTE)
    REMOTE.path.write_bytes(BODY[:100])
    download(REMOTE)
    assert REMOTE.path.read_bytes() == BODY


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 404}, "answered 404"),
        ({"body": b"<html>"}, "6 bytes, not 1,024,000"),
        ({"body": BODY + b"x"}, "more than"),
        ({"body": BODY[::-1]}, "checksum"),
        ({"body": BODY[:500_000], "length": len(BODY)}, "transfer failed"),
    ],
)
def test_a_bad_download_leaves_nothing(server, fault, message):
    vars(server).update(fault)
    with pytest.raises(YoloError, match=message):
        download(REMOTE)
    assert not REMOTE.path.parent.exists()


def test_offline_the_message_gives_the_url_and_the_place(server, photos):
    server.shutdown()
    server.server_close()
    done = yolocli("detect", photos, "-m", "yolov4-tiny")
    assert (done.returncode, done.stdout) == (1, "")
    assert "darknet_yolo_v4_pre/yolov4-tiny.weights" in done.stderr
    assert str(CATALOG["yolov4-tiny"].weights.path) in done.stderr
    assert "secret" not in done.stderr


def test_detect_downloads_a_named_model_and_models_lists_it(server, photos, tmp_path):
    network = read_network(CATALOG["yolov7-tiny"].cfg)  # No hash is known for this one.
    server.body = write_weights(tmp_path / "seeded", network, gain=1.0).read_bytes()
    done = yolocli(
        "detect",
        photos / "a.png",
        "-m",
        "yolov7-tiny",
        "--size",
        64,
        "--classes",
        "dog",
        "--threshold",
        0.1,
    )
    assert (done.returncode, done.stderr) == (0, "Downloading yolov7-tiny.weights (25.0 MB)\n")
    assert {found["class_id"] for found in records(done.stdout)[0]["detections"]} == {16}
    assert yolocli("models", "yolov7-tiny").returncode == 0
    listing = json.loads(yolocli("models").stdout)
    assert [model["name"] for model in listing if model["downloaded"]] == [
        "mobile-voc",
        "yolov7-tiny",
    ]
    assert len(server.requests) == 1


@pytest.fixture
def published(monkeypatch, tmp_path, empty_cache):
    """Seeded weights that stand in for the published yolov4-tiny, and the same with a hole."""
    official = CATALOG["yolov4-tiny"]
    whole = write_weights(tmp_path / "seeded", read_network(official.cfg), gain=1.0).read_bytes()
    remote = official.weights._replace(hashes=(f"sha256:{hashlib.sha256(whole).hexdigest()}",))
    monkeypatch.setitem(CATALOG, "yolov4-tiny", official._replace(weights=remote))
    remote.path.parent.mkdir()
    return remote.path, whole, whole[:5000] + bytes(400) + whole[5400:]


def test_a_file_put_into_the_cache_is_checked_once_and_again_when_it_changes(
    published, monkeypatch
):
    path, whole, damaged = published
    path.write_bytes(whole)
    hashing = Mock(wraps=hashlib.file_digest)
    monkeypatch.setattr(hashlib, "file_digest", hashing)
    for _ in range(2):
        locate_model("yolov4-tiny").fetch()
    assert hashing.call_count == 1
    before = path.stat()
    path.write_bytes(damaged)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(YoloError, match="checksum"):
        Detector("yolov4-tiny")
    assert path.read_bytes() == damaged


def test_a_file_elsewhere_with_an_official_name_is_checked_too(published, tmp_path):
    _, whole, damaged = published
    (path := tmp_path / "yolov4-tiny.weights").write_bytes(whole)
    locate_model(path).fetch()
    path.write_bytes(damaged)
    with pytest.warns(YoloWarning, match="checksum"):
        locate_model(path).fetch()


def test_a_small_model_comes_with_its_cfg_and_has_the_published_hashes(
    shared, empty_cache, monkeypatch
):
    handler = partial(SimpleHTTPRequestHandler, directory=shared / "models")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("YOLOCLI_MIRROR", f"http://127.0.0.1:{httpd.server_port}")
        assert describe_model("yoloface-500k-v2").weights is None
        cfgs = sorted(shared.glob("models/*.cfg"))
        detectors = [Detector(cfg.stem) for cfg in cfgs]
        httpd.shutdown()
    for cfg, detector in zip(cfgs, detectors, strict=True):
        listed = cfg.with_suffix(".names").read_text().lower().splitlines()
        assert (list(detector.names), detector.settings["size"][0]) == (
            listed,
            SMALL[cfg.stem].size,
        )
    assert len(cfgs) == 6
    assert all(re.search("/[0-9a-f]{40}/", CATALOG[name].weights.urls[0]) for name in SMALL)
