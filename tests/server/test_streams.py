"""The JSON and MJPEG streams of a video, framed as Darknet's."""

import io
import json
import re
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from clips import make_clip
from helpers import YOLOCLI, records
from PIL import Image

from yolocli.media.video import broadcast as module
from yolocli.media.video.broadcast import JSON, MJPEG, broadcast


def join(port, host="localhost"):
    """Return a viewer's header, and a file of the rest."""
    with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
        client.sendall(f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        answer = client.makefile("rb")
    return b"".join(iter(answer.readline, b"\r\n")).decode(), answer


@pytest.fixture
def ports(monkeypatch):
    said = []
    monkeypatch.setattr(
        module, "note", lambda text: said.append(int(re.findall(r":(\d+)", text)[0]))
    )
    return said


@pytest.mark.parametrize("is_darknets", [False, True])
def test_both_streams_of_a_piped_video(is_darknets, model, tmp_path):
    clip = make_clip(tmp_path / "in.mkv", range(0, 200, 40))
    (tmp_path / "obj.data").write_text(f"classes=3\nnames={model.with_suffix('.names')}\n")
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        one, other = a.getsockname()[1], b.getsockname()[1]
    line = (
        f"darknet detector demo obj.data {model} {model.with_suffix('.weights')} /dev/stdin "
        f"-dont_show -json_file_output o.json -json_port {one} -mjpeg_port {other}"
        if is_darknets
        else f"video - -m {model} -o o.jsonl --json-port 0 --mjpeg-port 0"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([*YOLOCLI, *line.split()], cwd=tmp_path, **pipes) as process:
        found = (re.search(rb"127.0.0.1:(\d+), for this machine", text) for text in process.stderr)
        viewers = (join(int(match[1])) for match in found if match)
        (json_header, results), (mjpeg_header, pictures) = next(viewers), next(viewers)
        with ThreadPoolExecutor() as pool, results, pictures:
            reads = pool.submit(results.read), pool.submit(pictures.read)
            process.communicate((tmp_path / clip).read_bytes(), timeout=60)
            text, frames = (read.result() for read in reads)
    assert process.returncode == 0 and "application/json" in json_header
    saved = (tmp_path / ("o.json" if is_darknets else "o.jsonl")).read_text()
    assert json.loads(text) == (json.loads(saved) if is_darknets else records(saved))
    assert (text[:2], text[-2:], text.count(b"}, \n{")) == (b"[\n", b"\n]", 4)
    assert "multipart/x-mixed-replace; boundary=mjpegstream" in mjpeg_header
    part = rb"--mjpegstream\r\nContent-Type: image/jpeg\r\nContent-Length: (\d+)\r\n\r\n"
    before, length, picture, *_ = re.split(part, frames)
    assert (before, len(picture)) == (b"", int(length))
    assert Image.open(io.BytesIO(picture)).size == (64, 48)


def test_a_viewer_that_reads_nothing_misses_frames_and_holds_nothing_up(ports):
    made = []
    with broadcast(MJPEG, "127.0.0.1", 0) as send:
        send(lambda: pytest.fail("a frame was made for nobody"))
        with join(ports[0])[1]:
            for _ in range(100):
                send(lambda: made.append(1) or bytes(10**7))
                time.sleep(0.001)
    assert 0 < len(made) < 10


def test_another_sites_name_gets_no_stream(ports):
    with broadcast(JSON, "127.0.0.1", 0):
        header, rest = join(ports[0], "site.example")
        with rest:
            assert header.startswith("HTTP/1.0 403")
