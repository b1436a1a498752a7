"""Checking the arguments of `serve`, before the libraries that it needs are loaded."""

import os
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from yolocli.core.errors import UsageError, check_number, require_extra
from yolocli.core.listening import LOOPBACK, is_loopback, listen
from yolocli.server.models import Models, open_models

if TYPE_CHECKING:
    from yolocli.server.app import Server

type Running = Server


def serve(
    models: Models = None,
    *,
    host: str = LOOPBACK,
    port: int = 5000,
    key: str | None = None,
    no_key: bool = False,
    queue: int = 32,
    max_megabytes: float = 32,
    max_megapixels: float = 50,
    **options: Any,
) -> Running:
    """Start answering HTTP requests in another thread, as `yolocli serve` does.

    `models` is one model, a list, or a dict that names them. Each is a `Detector`, a `Classifier`,
    or a name or file that is opened with the other `options`. `key` defaults to $YOLOCLI_KEY.

    The server that is returned has `url`, `stop()` and `wait()`. Leaving a `with` block stops it.
    """
    for module in "starlette", "uvicorn", "python_multipart", "prometheus_client":
        require_extra("serve", module)
    check_number("--queue", queue, 0, 10_000)
    check_number("--max-megabytes", max_megabytes, 0.001, 2000)
    check_number("--max-megapixels", max_megapixels, 0.001, 250)
    if key is not None and no_key:
        raise UsageError("give either --key or --no-key.")
    if key is None and not no_key:
        key = os.environ.get("YOLOCLI_KEY") or None
    if key is not None and not (key.isascii() and key.isprintable() and key and key == key.strip()):
        raise UsageError("the key must be printable ASCII, with no space at either end.")
    from yolocli.server.app import Server
    from yolocli.server.service import Service

    with ExitStack() as on_failure:
        listener = on_failure.enter_context(listen(host, port))
        if not (is_loopback(listener) or key or no_key):
            raise UsageError(
                f"on {host}, other machines can reach the server, so it needs a key.\n"
                "Set YOLOCLI_KEY, or give --no-key if you trust the whole network."
            )
        served = open_models(models, options)
        limits = int(max_megabytes * 1e6), int(max_megapixels * 1e6)
        server = Server(Service(served, key, queue, *limits), listener)
        on_failure.pop_all()
    return server
