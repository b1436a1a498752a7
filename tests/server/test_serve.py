"""`serve` over real connections on loopback."""

import io
import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
import requests
from codeprojectai.core import CodeProjectAIObject
from deepstack.core import DeepstackException, DeepstackObject
from helpers import YOLOCLI, browser, stand_in_for_the_gpu
from openapi_spec_validator import validate
from oracle.cases import CLASSIFIER_CASES
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import yolocli
from yolocli import Classifier, Detector, YoloError
from yolocli.engines.batching import Batcher
from yolocli.server import connection, models


@pytest.fixture
def serve(model, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("YOLOCLI_KEY", raising=False)
    with ExitStack() as stack:
        yield (
            lambda given=model, **options: (
                stack.enter_context(yolocli.serve(given, port=0, **{"threads": 1} | options)).url
            )
        )


@pytest.fixture
def image(photos):
    return (photos / "b.jpg").read_bytes()


@pytest.fixture
def classifier(tmp_path):
    return CLASSIFIER_CASES["wide"].write(tmp_path)[0].path


def post(url, data=None, **options):
    return requests.post(url, data, timeout=30, **options)


def get(url, **options):
    return requests.get(url, timeout=30, **options)


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=30)


def heading(length):
    return b"POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length


def metric(url, name):
    families = text_string_to_metric_families(get(f"{url}/metrics").text)
    return sum(each.value for family in families for each in family.samples if each.name == name)


def wait_for(condition):
    assert any(condition() or time.sleep(0.02) for _ in range(1000))


def test_a_request_gets_detects_record_and_its_settings_stay_its_own(serve, model, photos, image):
    url = serve() + "/detect"
    plain, chosen = (
        Detector(model, threads=1, **options).detect(photos / "b.jpg").to_dict()
        for options in ({}, {"threshold": 0.5, "classes": "dog"})
    )
    assert plain != chosen and chosen["detections"]
    assert post(f"{url}?threshold=0,5&classes=dog", image).json() == chosen | {"path": None}
    assert post(url, files={"any": ("b.jpg", image)}).json() == plain | {"path": "b.jpg"}
    drawn = Image.open(io.BytesIO(post(f"{url}?draw=true", image).content))
    assert (drawn.format, drawn.size) == ("JPEG", (61, 40))


def test_several_models_are_served_by_name(serve, model, classifier, photos, image):
    url = serve({"pets": model, "birds": classifier})
    assert [(each["name"], each["task"]) for each in get(f"{url}/models").json()] == [
        ("pets", "detect"),
        ("birds", "classify"),
    ]
    expected = Classifier(classifier, top=2, threads=1).classify(photos / "b.jpg").to_dict()
    assert post(f"{url}/classify/birds?top=2", image).json() == expected | {"path": None}
    assert post(f"{url}/detect/pets", image).json()["detections"]
    assert "/classify" in post(f"{url}/detect/birds", image).json()["error"]
    assert post(f"{url}/v1/vision/custom/list").json()["models"] == ["pets"]
    assert metric(url, "yolocli_images_total") == 2
    validate(get(f"{url}/openapi.json").json())


@pytest.mark.parametrize("client", [DeepstackObject, CodeProjectAIObject])
@pytest.mark.parametrize("custom", [None, "case"])
def test_the_clients_of_deepstack_and_codeproject(client, custom, serve, model, photos, image):
    port = urlsplit(serve()).port
    found = client("127.0.0.1", port, min_confidence=0.3, custom_model=custom).detect(image)
    expected = Detector(model, threshold=0.3, threads=1).detect(photos / "b.jpg").detections
    assert expected and [
        (each["label"], each["confidence"], [each[k] for k in ("x_min", "y_min", "x_max", "y_max")])
        for each in found
    ] == [(each.name, each.score, [int(n) for n in each.box]) for each in expected]


def test_frigate_gets_twenty_at_most_with_the_best_first_and_cocos_spellings(serve, model, image):
    model.with_suffix(".names").write_text("sofa\nmotorbike\ntvmonitor\n")
    url = serve(nms=1) + "/v1/vision/detection"
    answer = post(url, {"api_key": ""}, files={"image": image})
    found = answer.json()["predictions"]
    everything = post(url, {"min_confidence": 0.4}, files={"image": image}).json()["predictions"]
    assert len(everything) > 20 and found == everything[:20]
    assert found == sorted(found, key=lambda each: -each["confidence"])
    assert {each["label"] for each in everything} <= {"couch", "motorcycle", "tv"}
    assert int(answer.headers["Content-Length"]) == len(answer.content)


def test_the_servers_threshold_holds_for_frigate_and_zero_is_not_the_lowest(serve, image):
    url, files = serve(threshold=0.6), {"image": image}
    for path in "detection", "custom/general", "Custom/CASE/":
        found = post(f"{url}/v1/vision/{path}", files=files).json()["predictions"]
        assert found and min(each["confidence"] for each in found) > 0.6
    assert post(f"{url}/v1/vision/custom/List").json()["models"] == ["case"]
    assert len({post(f"{url}/detect?threshold={n}", image).text for n in (0, 0.001)}) == 1


def test_an_offer_of_http2_loses_no_image(serve, image):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    assert post(serve() + "/detect", image, headers=offer).json()["detections"]


def test_the_key(serve, image, capfd):
    url = serve(key="sesame")
    for path in "/detect", "/v1/vision/detection", "/v1/vision/custom/list":
        assert post(url + path, image, headers={"X-API-Key": "sesam"}).status_code == 401
    assert [get(url + path).status_code for path in ("/models", "/metrics", "/health")] == [
        401,
        401,
        200,
    ]
    assert post(f"{url}/detect", image, headers={"Authorization": "Bearer sesame"}).ok
    assert DeepstackObject("127.0.0.1", urlsplit(url).port, "sesame").detect(image)
    with pytest.raises(DeepstackException):
        DeepstackObject("127.0.0.1", urlsplit(url).port, "wrong").detect(image)
    assert "sesame" not in "".join(capfd.readouterr())


def test_another_address_needs_a_key(serve, monkeypatch):
    monkeypatch.setattr("yolocli.server.start.is_loopback", lambda _: False)
    with pytest.raises(YoloError, match="needs a key"):
        serve()
    assert get(serve(no_key=True) + "/models").ok


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://site.example"}, {"Sec-Fetch-Site": "same-site"}, {"Host": "site.example"}],
)
def test_a_page_of_another_site_is_refused(headers, serve, image):
    assert post(serve() + "/detect", image, headers=headers).status_code == 403


def test_bad_requests_get_their_cause(serve, photos, image):
    url = serve(max_megapixels=0.01, max_megabytes=0.1)
    Image.new("RGB", (200, 200)).save(large := io.BytesIO(), "PNG")
    for path, body, status, said in [
        ("/detect", b"", 400, "no image"),
        ("/detect", str(photos / "b.jpg"), 400, "not an image"),
        ("/detect", image[:150], 400, ""),
        ("/detect?url=x", image, 400, "no field"),
        ("/detect?threshold=nan", image, 400, "from 0 to 1"),
        ("/detect?classes=cow", image, 400, "cow"),
        ("/detect/other", image, 404, "/models"),
        ("/detect", large.getvalue(), 413, "200x200"),
        ("/detect", iter([bytes(100_001)]), 413, "100,000 bytes"),
        ("/v1/vision/detection", b"no", 400, "not an image"),
    ]:
        answer = post(url + path, body)
        assert (answer.status_code, said in answer.json()["error"]) == (status, True), path
    with connect(url) as client:
        client.sendall(heading(10**12))
        assert client.recv(99).startswith(b"HTTP/1.1 413")


def test_a_full_queue_refuses_at_once_and_a_client_that_left_is_not_run(serve, image, monkeypatch):
    url, go, decoded = serve(queue=1), threading.Event(), models.decoded
    monkeypatch.setattr("yolocli.server.service.decoded", lambda *a: go.wait(30) and decoded(*a))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(post, f"{url}/detect", image)
        wait_for(lambda: metric(url, "yolocli_images_in_hand") == 1)
        with connect(url) as client:
            client.sendall(heading(len(image)) + image)
            wait_for(lambda: metric(url, "yolocli_images_in_hand") == 2)
        refused = post(f"{url}/detect", image)
        go.set()
    assert (refused.status_code, first.result().status_code) == (503, 200)
    wait_for(lambda: metric(url, "yolocli_images_in_hand") == 0)
    assert metric(url, "yolocli_images_total") == 1


def test_slow_clients_keep_nobody_out_and_are_dropped(serve, image, monkeypatch):
    url = serve(queue=0)
    with ExitStack() as stack:
        for start in (b"", b"POST /det", heading(1000) + b"x") * 5:
            stack.enter_context(connect(url)).sendall(start)
        assert post(f"{url}/detect", image).ok
    monkeypatch.setattr(connection, "PAUSE_SECONDS", 0.1)
    for start in b"", b"POST /det", heading(1000) + b"x":
        with connect(url) as client:
            client.sendall(start)
            assert client.recv(99) == b""


def test_requests_that_come_together_share_a_batch_on_a_gpu(serve, image, monkeypatch):
    stand_in_for_the_gpu(monkeypatch)
    go, sizes, start = threading.Event(), [], Batcher.__init__

    def held(self, run, *rest, **named):
        def counted(items):
            sizes.append(len(items))
            return go.wait(30) and run(items)

        start(self, counted, *rest, **named)

    monkeypatch.setattr(Batcher, "__init__", held)
    go.set()
    url = serve(device="cuda", batch=4, threads=None)
    go.clear()
    with ThreadPoolExecutor(8) as pool:
        answers = [pool.submit(post, f"{url}/detect", image) for _ in range(8)]
        wait_for(lambda: metric(url, "yolocli_images_in_hand") == 8)
        time.sleep(0.3)
        go.set()
    assert all(answer.result().json()["detections"] for answer in answers) and max(sizes) > 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_sigterm_finishes_the_request_in_hand(model, image):
    command = [*YOLOCLI, "serve", "-m", f"pets={model}", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.match(r"Serving pets at (\S+), for this", process.stderr.readline())[1]
            with connect(url) as client:
                client.sendall(heading(len(image)) + image[:99])
                assert get(f"{url}/health").ok
                process.send_signal(signal.SIGTERM)
                time.sleep(0.5)
                client.sendall(image[99:])
                answer = client.makefile("rb").read()
            assert json.loads(answer.partition(b"\r\n\r\n")[2])["detections"]
            assert (process.wait(30), process.stderr.read()) == (0, "")
        finally:
            process.kill()


@pytest.mark.slow
def test_the_page_shows_the_boxes_with_no_other_network(serve, model, photos, image):
    model.with_suffix(".names").write_text("<img src=x onerror=alert(1)>\n" * 3)
    url, asked = serve(), []
    count = len(post(f"{url}/detect", image).json()["detections"])
    with browser() as page:
        page.on("request", lambda request: asked.append(request.url))
        page.goto(url)
        page.set_input_files("[type=file]", photos / "b.jpg")
        page.get_by_text(f"{count} found").wait_for()
        assert page.locator("td:first-child").all_inner_texts()[0].startswith("<img")
        assert page.locator("tr").count() == count
        assert page.locator("img").evaluate("async i => (await i.decode(), i.naturalWidth)") == 61
    assert all(each.removeprefix("blob:").startswith(url) for each in asked)
