"""yolocli's own routes."""

import base64
import hashlib
import re
from dataclasses import replace
from functools import cache, partial
from importlib.resources import files

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from yolocli.core.result import Result
from yolocli.inference.classifier import Classification
from yolocli.media.images import Pixels
from yolocli.server import openapi
from yolocli.server.models import Asked, drawn
from yolocli.server.refusal import Refusal
from yolocli.server.service import Handler, Service, as_json, number
from yolocli.storage.names import MAX_CLASSES

_YES, _NO = ("1", "true", "yes", ""), ("0", "false", "no")


async def _infer(detector: bool, service: Service, request: Request) -> Response:
    async with service.upload(request) as upload:
        fields, known = upload.fields, openapi.DETECT if detector else openapi.CLASSIFY
        if stray := next((name for name in fields if name not in known), None):
            problem = f"there is no field {stray[:30]!r}, but only {', '.join(known)}."
            raise Refusal(400, f"{problem} The image itself must be sent.")
        if (draw := fields.get("draw", "no").lower()) not in (*_YES, *_NO):
            raise Refusal(400, "draw must be true or false.")
        if (top := number(fields, "top", MAX_CLASSES)) is not None and (top < 1 or top % 1):
            raise Refusal(400, "top must be a whole number from 1 up.")

        def finish(pixels: Pixels, result: Result | Classification) -> Response:
            if draw in _YES and isinstance(result, Result):
                return Response(drawn(pixels, result), media_type="image/jpeg")
            return as_json(replace(result, path=upload.file_name).to_dict())

        model = service.model(request.path_params.get("model") or fields.get("model"), detector)
        asked = Asked(number(fields, "threshold"), fields.get("classes"), int(top) if top else None)
        return await service.run(request, model, upload.image, asked, finish)


async def _models(service: Service, request: Request) -> Response:
    service.guard.check_key(request)
    return as_json(
        [
            {
                "name": name,
                "task": "detect" if each.is_detector else "classify",
                "classes": each.names,
            }
            for name, each in service.models.items()
        ]
    )


async def _metrics(service: Service, request: Request) -> Response:
    service.guard.check_key(request)
    return Response(generate_latest(service.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _health(service: Service, request: Request) -> Response:
    return as_json({"status": "ready"})


async def _description(service: Service, request: Request) -> Response:
    return as_json(openapi.description())


async def _page(service: Service, request: Request) -> Response:
    text, policy = _page_and_policy()
    return HTMLResponse(text, headers={"Content-Security-Policy": policy})


@cache
def _page_and_policy() -> tuple[str, str]:
    """The page may run its own script and call this server, and nothing may frame it."""
    text = (files(__package__) / "page.html").read_text("utf-8")
    script = re.split("</?script>", text)[1]
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return text, (
        "default-src 'none'; connect-src 'self'; img-src blob: data:; style-src 'unsafe-inline'; "
        f"script-src 'sha256-{digest}'; frame-ancestors 'none'"
    )


ROUTES: list[tuple[str, str, Handler]] = [
    *(
        ("POST", f"/{task}{named}", partial(_infer, task == "detect"))
        for task in ("detect", "classify")
        for named in ("", "/{model}")
    ),
    ("GET", "/models", _models),
    ("GET", "/metrics", _metrics),
    ("GET", "/health", _health),
    ("GET", "/openapi.json", _description),
    ("GET", "/", _page),
]
