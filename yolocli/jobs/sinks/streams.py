"""A video's results and pictures, for whoever is watching over HTTP."""

import json
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from yolocli.jobs.sinks.frames import Seen
from yolocli.media.images import jpeg_of
from yolocli.media.video.broadcast import JSON, MJPEG, broadcast

_QUALITY = 75


def open_streams(
    stack: ExitStack,
    host: str,
    json_port: int | None,
    mjpeg_port: int | None,
    record: Callable[[Seen], str] = lambda seen: json.dumps(seen.result.to_dict()),
    host_option: str = "--host",
) -> Callable[[Seen], None]:
    """Listen on the ports that are given, and return the function that takes each frame."""
    records, pictures = (
        None if port is None else stack.enter_context(broadcast(framing, host, port, host_option))
        for framing, port in ((JSON, json_port), (MJPEG, mjpeg_port))
    )

    def offer(seen: Seen) -> None:
        if records:
            records(lambda: record(seen).encode())
        if pictures:
            pictures(
                lambda: jpeg_of(np.asarray(seen.picture().to_ndarray(format="rgb24")), _QUALITY)
            )

    return offer
