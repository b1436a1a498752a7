"""Who may use the server: no page of another site, and if there is a key, only its holders."""

import hmac
from hashlib import sha256

from starlette.requests import Request

from yolocli.core.listening import is_local_name
from yolocli.server.refusal import Refusal


class Guard:
    def __init__(self, key: str | None) -> None:
        self._key = _digest(key) if key else None

    def check_site(self, request: Request) -> None:
        """A browser says where a request comes from, and a page cannot make it say otherwise."""
        headers = request.headers
        host, site = headers.get("host", ""), headers.get("sec-fetch-site")
        if not self._key and not is_local_name(host):
            raise Refusal(403, "with no key, ask for this server by its address or its local name.")
        is_link = request.method == "GET" and request.scope["path"] == "/"
        origin = headers.get("origin", f"http://{host}").partition("://")[2]
        is_own = site in ("same-origin", "none") if site else origin == host
        if not (is_own or is_link):
            raise Refusal(403, "a page of another site may not use this server.")

    def check_key(self, request: Request, field: str | None = None) -> None:
        """`field` is the key that DeepStack's clients put in their form."""
        if not self._key:
            return
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        bearer = token.strip() if scheme.lower() == "bearer" else None
        given = bearer or request.headers.get("x-api-key") or field or ""
        # Hashing first hides the key's length too.
        if not hmac.compare_digest(_digest(given), self._key):
            raise Refusal(401, "the key is missing or wrong. Send it as Authorization: Bearer KEY.")


def _digest(key: str) -> bytes:
    return sha256(key.encode("utf-8", "replace")).digest()
