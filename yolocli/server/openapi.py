"""The server's description in OpenAPI 3.1. Its tables of fields are also what the routes accept."""

from typing import Any

from yolocli import __version__

type Schema = dict[str, Any]

_TEXT, _WHOLE, _REAL = ({"type": kind} for kind in ("string", "integer", "number"))
_FRACTION = _REAL | {"minimum": 0, "maximum": 1}
_FILE = _TEXT | {"contentMediaType": "application/octet-stream", "format": "binary"}
_MODEL = {"model": _TEXT | {"description": "One of /models. By default, the first of its kind."}}
DETECT: dict[str, Schema] = _MODEL | {
    "threshold": _FRACTION | {"description": "Keep scores above this."},
    "classes": _TEXT | {"description": "Keep only these, with commas between them."},
    "draw": {"type": "boolean", "description": "Answer with the picture and its boxes, as a JPEG."},
}
CLASSIFY: dict[str, Schema] = _MODEL | {"top": _WHOLE | {"description": "List this many classes."}}
_ERRORS = {
    "400": "The image or a field is bad.",
    "401": "The key is missing or wrong.",
    "403": "The request comes from another site.",
    "404": "There is no such model.",
    "413": "The body or the image is over its limit.",
    "503": "The queue is full.",
}


def description() -> Schema:
    guess = {"class_id": _WHOLE, "name": _TEXT, "score": _REAL}
    path = {"type": ["string", "null"]}
    found = _list(_object(**guess, box=_list(_REAL) | {"description": "x1, y1, x2, y2 in pixels."}))
    corners = dict.fromkeys(("x_min", "y_min", "x_max", "y_max"), _WHOLE)
    theirs = _object(
        success={"type": "boolean"},
        predictions=_list(_object(label=_TEXT, confidence=_REAL, **corners)),
    )
    detect = _post(
        "Find objects.", DETECT, _object(path=path, width=_WHOLE, height=_WHOLE, detections=found)
    )
    detect["responses"]["200"]["content"]["image/jpeg"] = {"schema": _FILE}
    classify = _post("Classify.", CLASSIFY, _object(path=path, classes=_list(_object(**guess))))
    deepstack = _post("Find objects, as DeepStack does.", {"min_confidence": _FRACTION}, theirs)
    named = [{"name": "name", "in": "path", "required": True, "schema": _TEXT}]
    return {
        "openapi": "3.1.0",
        "info": {"title": "yolocli", "version": __version__},
        "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
        "security": [{}, {"key": []}],
        "paths": {
            "/detect": {"post": detect},
            "/detect/{name}": {"post": detect, "parameters": named},
            "/classify": {"post": classify},
            "/classify/{name}": {"post": classify, "parameters": named},
            "/v1/vision/detection": {"post": deepstack},
            "/v1/vision/custom/{name}": {"post": deepstack, "parameters": named},
            "/models": _get(
                "List the models.", _list(_object(name=_TEXT, task=_TEXT, classes=_list(_TEXT)))
            ),
            "/health": _get("Say that the models are ready.", _object(status=_TEXT)),
            "/metrics": _get("Give the counts for Prometheus.", _TEXT, "text/plain"),
        },
    }


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _response(text: str, schema: Schema, kind: str = "application/json") -> Schema:
    return {"description": text, "content": {kind: {"schema": schema}}}


def _get(summary: str, schema: Schema, kind: str = "application/json") -> Schema:
    return {
        "get": {"summary": summary, "responses": {"200": _response("The answer.", schema, kind)}}
    }


def _post(summary: str, fields: dict[str, Schema], answer: Schema) -> Schema:
    bodies = {"application/octet-stream": _FILE, "multipart/form-data": _object(image=_FILE)}
    errors = {status: _response(text, _object(error=_TEXT)) for status, text in _ERRORS.items()}
    return {
        "summary": summary,
        "parameters": [
            {"name": name, "in": "query", "schema": each} for name, each in fields.items()
        ],
        "requestBody": {
            "required": True,
            "content": {kind: {"schema": each} for kind, each in bodies.items()},
        },
        "responses": {"200": _response("The result.", answer)} | errors,
    }
