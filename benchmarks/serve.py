"""Time `yolocli serve` on loopback, beside a FastAPI and OpenCV 4 server and beside `detect`."""

import argparse
import asyncio
import re
import socket
import statistics
import subprocess
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path

from harness import (
    HERE,
    YOLOCLI,
    Command,
    folder_costs,
    linked_images,
    model_files,
    print_header,
    print_row,
    spread,
)

from yolocli import Detector
from yolocli.cli.process import settle_memory

CLIENTS, OVERLOAD, PATIENCE = 8, 10, 30
MODELS = ["yolo-fastest-1.1-xl-coco", "mobile-voc", "yolov4-tiny"]
type Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@contextmanager
def running(command: Command) -> Iterator[tuple[int, int]]:
    """Start a server whose last argument is its port. Yield that, and its process's number."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*map(str, command), str(port)]) as process:
        try:
            for _ in range(1200):
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield port, process.pid
        finally:
            process.terminate()


async def ask(connection: Connection, image: bytes) -> int:
    reader, writer = connection
    head = b"POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(image)
    writer.write(head + image)
    answer = await reader.readuntil(b"\r\n\r\n")
    await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", answer)[0]))
    return int(answer.split()[1])


async def rate(port: int, images: list[bytes], count: int) -> float:
    """Each client sends its next image as soon as it has an answer."""
    left = islice(cycle(images), count)

    async def client() -> None:
        connection = await asyncio.open_connection("127.0.0.1", port)
        for image in left:
            assert await ask(connection, image) == 200
        connection[1].close()

    started = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return count / (time.perf_counter() - started)


async def added_seconds(port: int, images: list[bytes], detector: Detector) -> float:
    """The pauses let each process's threads come to rest before the other needs the cores."""
    connection, gaps = await asyncio.open_connection("127.0.0.1", port), []
    for image in images:
        time.sleep(0.05)
        started = time.perf_counter()
        await ask(connection, image)
        served = time.perf_counter() - started
        time.sleep(0.05)
        started = time.perf_counter()
        detector.detect(image)
        gaps.append(served - (time.perf_counter() - started))
    connection[1].close()
    return statistics.median(gaps)


async def flood(port: int, images: list[bytes], rate: float, seconds: float) -> list[str]:
    """Send at a fixed rate, each on a new connection, whatever the answers are."""

    async def one(image: bytes) -> tuple[int, float]:
        started, status = time.perf_counter(), 0
        with suppress(OSError, EOFError):
            async with asyncio.timeout(PATIENCE):
                connection = await asyncio.open_connection("127.0.0.1", port)
                status = await ask(connection, image)
                connection[1].close()
        return status, time.perf_counter() - started

    started, tasks = time.perf_counter(), []
    for number, image in enumerate(islice(cycle(images), round(rate * seconds))):
        await asyncio.sleep(started + number / rate - time.perf_counter())
        tasks.append(asyncio.create_task(one(image)))
    answers = await asyncio.gather(*tasks)
    counts, longest = Counter(status for status, _ in answers), max(took for _, took in answers)
    return [
        f"{counts[200]}, {counts[503]}, {len(tasks) - counts[200] - counts[503]}",
        f"{longest:.1f}",
    ]


def megabytes(pid: int) -> str:
    return f"{int(subprocess.check_output(['ps', '-o', 'rss=', '-p', str(pid)])) * 1024 / 1e6:.0f}"


def measure_model(name: str, options: argparse.Namespace, scratch: Path) -> None:
    cfg, weights = model_files(name, options.data, scratch)
    photographs = sorted((options.data / "coco-sample").absolute().rglob("*.jpg"))
    images, model = [path.read_bytes() for path in photographs], ["-m", cfg, "--weights", weights]
    fast = "--precision", "fast", "--calibration", photographs[0].parent
    with (
        running([YOLOCLI, "serve", "-q", *model, "--port"]) as (port, pid),
        running([YOLOCLI, "serve", "-q", *model, *fast, "--port"]) as (quick, _),
        running([options.peers, HERE / "peer_serve.py", cfg, weights]) as (peer, _),
    ):
        counts = {
            p: round(asyncio.run(rate(p, images, 24)) * options.seconds)
            for p in (port, quick, peer)
        }

        def in_a_folder() -> float:
            command = [YOLOCLI, "detect", *model], counts[port]
            folder = scratch / name
            costs = folder_costs(
                [command], lambda n: linked_images(photographs, n, Path(f"{folder}-{n}")), 1
            )
            return 1000 / float(costs[0][0][0])

        rounds = [
            [*(asyncio.run(rate(p, images, count)) for p, count in counts.items()), in_a_folder()]
            for _ in range(5)
        ]
        # Ratios within a round suffer less from a drift in the machine's speed.
        figures = [(a, a / theirs, b / theirs, a / folder) for a, b, theirs, folder in rounds]
        ours, plain, quicker, share = zip(*figures, strict=True)
        added = asyncio.run(added_seconds(port, images[:50], Detector(cfg, weights=weights)))
        memory = [megabytes(pid)]
        for _ in range(2):
            answers = asyncio.run(
                flood(port, images, statistics.median(ours) * OVERLOAD, options.seconds)
            )
            memory.append(megabytes(pid))
    rates = spread(ours), spread(plain, 1, "x"), spread(quicker, 1, "x"), spread(share, 2)
    print_row(name, *rates, f"{added * 1000:.1f}", *answers, ", ".join(memory))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python that has peers.txt")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--seconds", type=float, default=2.5, help="for each run")
    options = parser.parse_args()
    settle_memory()
    warnings.filterwarnings("ignore", ".*checksum")  # The stock networks have seeded weights.
    rates = "Requests a second", "To the peer", "With `fast`", "To `detect`", "Added, ms"
    print_header("Model", *rates, "Overload: 200, 503, none", "Longest, s", "MB")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.models:
            measure_model(name, options, Path(scratch))


if __name__ == "__main__":
    main()
