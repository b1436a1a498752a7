"""Endless HTTP answers, framed as Darknet's, that any number of viewers can join and leave."""

import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Queue, ShutDown
from typing import NamedTuple

from yolocli.core.errors import warn
from yolocli.core.listening import is_local_name, is_loopback, listen, url_of
from yolocli.core.observer import note

_MOST_VIEWERS = 32
_PATIENCE, _FAREWELL = 10, 1  # In seconds: for a viewer to take a frame, and for all at the end.
_HEADER = (
    "HTTP/1.0 200 OK\r\nServer: yolocli\r\nConnection: close\r\nExpires: 0\r\n"
    "Cache-Control: no-cache, private\r\nPragma: no-cache\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\nContent-Type: {}\r\n\r\n"
)


class Framing(NamedTuple):
    title: str
    content_type: str
    opening: bytes
    before: bytes  # Each frame, with %d for its length if it is told.
    between: bytes
    closing: bytes
    backlog: int  # How many frames may wait for a viewer. It misses any more.


JSON = Framing("detections", "application/json", b"[\n", b"", b", \n", b"\n]", 256)
MJPEG = Framing(
    "pictures",
    "multipart/x-mixed-replace; boundary=mjpegstream",
    *(b"", b"--mjpegstream\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n", b"", b""),
    backlog=1,
)

type Send = Callable[[Callable[[], bytes]], None]


@contextmanager
def broadcast(
    framing: Framing, host: str, port: int, host_option: str = "--host"
) -> Iterator[Send]:
    """Yield a function that offers a frame. That is made only if a viewer has room for it."""
    viewers: dict[threading.Thread, Queue[bytes]] = {}
    ended = threading.Event()

    def admit() -> None:
        while not ended.is_set():
            try:
                connection, _ = listener.accept()
            except OSError:
                ended.wait(0.01)
                continue
            if len(viewers) >= _MOST_VIEWERS:
                connection.close()
                continue
            frames = Queue[bytes](framing.backlog)
            thread = threading.Thread(target=attend, args=(connection, frames), daemon=True)
            viewers[thread] = frames
            thread.start()

    def attend(connection: socket.socket, frames: Queue[bytes]) -> None:
        with connection, suppress(OSError):
            _attend(connection, frames, framing)
        del viewers[threading.current_thread()]

    def send(make: Callable[[], bytes]) -> None:
        if ready := [frames for frames in viewers.copy().values() if not frames.full()]:
            frame = make()
            for frames in ready:
                frames.put(frame)

    with listen(host, port) as listener:
        listener.settimeout(0.2)
        if is_loopback(listener):
            reach = f"for this machine only ({host_option} changes that)"
            note(f"The {framing.title} are at {url_of(listener)}, {reach}.")
        else:
            warn(f"anybody who can reach {url_of(listener)} can see the {framing.title}.")
        (doorman := threading.Thread(target=admit, daemon=True)).start()
        try:
            yield send
        finally:
            ended.set()
            doorman.join()
            end, last = time.monotonic() + _FAREWELL, viewers.copy()
            for frames in last.values():
                frames.shutdown()
            for thread in last:
                thread.join(max(end - time.monotonic(), 0))


def _attend(connection: socket.socket, frames: Queue[bytes], framing: Framing) -> None:
    """Darknet never reads the request, so its clients may send any, or none."""
    request = b""
    connection.settimeout(0.5)
    with suppress(TimeoutError):
        while (
            b"\r\n\r\n" not in request and len(request) < 2**16 and (more := connection.recv(4096))
        ):
            request += more
    connection.settimeout(_PATIENCE)
    host = re.search(rb"(?im)^host:[ \t]*(\S+)", request)
    if host and not is_local_name(host[1].decode("latin-1")):
        connection.sendall(b"HTTP/1.0 403 Forbidden\r\n\r\nAsk for this machine by its address.\n")
        return
    connection.sendall(_HEADER.format(framing.content_type).encode() + framing.opening)
    separator = b""
    with suppress(ShutDown):
        while True:
            frame = frames.get()
            connection.sendall(
                separator + framing.before.replace(b"%d", b"%d" % len(frame)) + frame
            )
            separator = framing.between
    connection.sendall(framing.closing)
