"""The routes of DeepStack and CodeProject.AI, which home-security programs already speak."""

import time

from starlette.requests import Request
from starlette.responses import Response

from yolocli import __version__
from yolocli.core.result import Result
from yolocli.inference.classifier import Classification
from yolocli.server.models import Asked
from yolocli.server.service import Handler, Service, as_json, number

_USUAL_CONFIDENCE = 0.4
# Frigate fails on more than this many, and is the client that asks for no confidence.
_MOST_FOR_FRIGATE = 20
# Frigate stops at the first name that is not one of COCO's.
_SPELLINGS = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "pottedplant": "potted plant",
    "diningtable": "dining table",
    "tvmonitor": "tv",
}


async def _detection(service: Service, request: Request) -> Response:
    started, name = time.perf_counter(), request.path_params.get("model")
    async with service.upload(request, key_in_form=True) as upload:
        is_usual = name == "general" and name not in map(str.lower, service.models)
        model = service.model(None if is_usual else name, detector=True)
        asked = number(upload.fields, "min_confidence")
        threshold = max(_USUAL_CONFIDENCE, model.threshold) if asked is None else asked
        result = await service.run(
            request, model, upload.image, Asked(threshold), lambda _, result: result
        )
    assert isinstance(result, Result)
    predictions = [
        {"confidence": found.score, "label": _SPELLINGS.get(found.name, found.name)}
        | {
            key: int(found.box[n])
            for key, n in (("y_min", 1), ("x_min", 0), ("y_max", 3), ("x_max", 2))
        }
        for found in result.detections[: _MOST_FOR_FRIGATE if asked is None else None]
    ]
    labels = [str(each["label"]) for each in predictions]
    found = f"Found {', '.join(labels[:3])}{'...' * bool(labels[3:])}"
    taken = round((time.perf_counter() - started) * 1000)
    return _answer(
        service,
        "custom" if name else "detect",
        predictions=predictions,
        duration=0,
        count=len(predictions),
        message=found if labels else "No objects found",
        **dict.fromkeys(("inferenceMs", "processMs", "analysisRoundTripMs"), taken),
    )


async def _scene(service: Service, request: Request) -> Response:
    async with service.upload(request, key_in_form=True) as upload:
        model = service.model(None, detector=False)
        result = await service.run(request, model, upload.image, Asked(), lambda _, result: result)
    assert isinstance(result, Classification)
    best = result.classes[0]
    return _answer(service, "classify", label=best.name, confidence=best.score, duration=0)


async def _list(service: Service, request: Request) -> Response:
    async with service.upload(request, key_in_form=True):
        names = [name for name, each in service.models.items() if each.is_detector]
    return _answer(service, "list-custom", models=names)


async def _status(service: Service, request: Request) -> Response:
    major, minor, patch, *rest = __version__.split(".")
    version = {"major": int(major), "minor": int(minor), "patch": int(patch)} | {
        "preRelease": ".".join(rest),
        "securityUpdate": False,
        "build": 0,
        "file": "",
        "releaseNotes": "",
    }
    versions = dict.fromkeys(("version", "current", "latest"), version)
    known = {"success": True, "code": 200, "hostname": "yolocli", "message": __version__}
    return as_json(known | versions | {"updateAvailable": False})


def _answer(service: Service, command: str, **content: object) -> Response:
    """It has the keys of both servers, as each one's clients pass over the other's."""
    has_gpu = any(model.device != "cpu" for model in service.models.values())
    device = dict.fromkeys(("inferenceDevice", "executionProvider"), "GPU" if has_gpu else "CPU")
    module = {"moduleId": "yolocli", "moduleName": "yolocli", "canUseGPU": has_gpu}
    return as_json({"success": True, **content, "code": 200, "command": command} | module | device)


ROUTES: list[tuple[str, str, Handler]] = [
    ("POST", "/v1/vision/detection", _detection),
    ("POST", "/v1/vision/custom/list", _list),
    ("POST", "/v1/vision/custom/{model}", _detection),
    ("POST", "/v1/vision/custom", _detection),
    ("POST", "/v1/vision/scene", _scene),
    *(
        ("GET", f"/v1{server}/status/{what}", _status)
        for server in ("", "/server")
        for what in ("ping", "version", "updateavailable")
    ),
]
