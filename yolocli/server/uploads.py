"""Reading a request's image and fields, in bounded memory."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import cast

from python_multipart import FormParser
from python_multipart.multipart import Field, File, parse_options_header
from starlette.requests import Request

from yolocli.server.refusal import Refusal

_MOST_PARTS = 32
_BODIES_HELD = 8  # All uploads together may hold as much as this many of the largest.


@dataclass
class Upload:
    fields: dict[str, str]  # Those of the query, and then of a form.
    image: bytes = b""
    file_name: str | None = None


class Uploads:
    """Counts only bytes that have come, so a client that sends nothing keeps nobody out."""

    def __init__(self, most_bytes: int) -> None:
        self._most, self._held = most_bytes, 0

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[Upload]:
        too_long = Refusal(413, f"the body is over the limit of {self._most:,} bytes.")
        if int(request.headers.get("content-length", 0)) > self._most:
            raise too_long
        body, count = BytesIO(), 0
        try:
            async for chunk in request.stream():
                count, self._held = count + len(chunk), self._held + len(chunk)
                if count > self._most:
                    raise too_long
                if self._held > max(_BODIES_HELD * self._most, 2**28):
                    raise Refusal(503, "too many uploads are under way. Try again.")
                body.write(chunk)
            upload = _parsed(request, body.getvalue())
            body.close()
            yield upload
        finally:
            self._held -= count


def _parsed(request: Request, body: bytes) -> Upload:
    """Any body but a multipart one is the image, as `curl --data-binary` calls it a form too."""
    kind, options = parse_options_header(request.headers.get("content-type"))
    upload = Upload(dict(request.query_params))
    if kind.lower() != b"multipart/form-data":
        upload.image = body
        return upload
    parts: list[Field | File] = []

    def add(part: Field | File) -> None:
        parts.append(part)
        if len(parts) > _MOST_PARTS:
            raise ValueError

    try:
        if not options.get(b"boundary"):  # The parser would log this.
            raise ValueError
        in_memory = {"MAX_MEMORY_FILE_SIZE": len(body)}
        parser = FormParser(
            "multipart/form-data", add, add, None, options.get(b"boundary"), config=in_memory
        )
        parser.write(body)
        parser.finalize()
    except ValueError:
        raise Refusal(400, "the multipart body is malformed, or has too many parts.") from None
    for part in reversed(parts):
        name = (part.field_name or b"").decode(errors="replace")
        if isinstance(part, File):
            upload.image = cast(BytesIO, part.file_object).getvalue()
            upload.file_name = (part.file_name or b"").decode(errors="replace") or None
        elif name == "image":  # A client may leave its file's name out.
            upload.image = part.value or b""
        else:
            upload.fields[name] = (part.value or b"").decode(errors="replace")
    return upload
