"""An HTTP answer as a stream of bytes that tells how it ended, which FFmpeg's own client does not.

A clip that is sent in chunks ends with a last, empty one. A camera that drops sends none.
"""

import math
import os
import threading
import time
from collections import deque
from urllib.parse import unquote, urlsplit

import requests
import urllib3

from yolocli.core.errors import YoloError
from yolocli.media.video.address import Address

_MOST_BYTES = 64 * 2**20
_PLAYLISTS = (b"#EXTM3U", b"<")


class Body:
    """Reads ahead in a thread of its own, and notes when each piece came."""

    def __init__(self, response: requests.Response) -> None:
        self.has_length = "Content-Length" in response.headers
        self.is_multipart = response.headers.get("Content-Type", "").startswith("multipart/")
        self.is_whole = False  # The server has said that this was all.
        self.has_piled_up = False  # It comes faster than it is read, by the whole buffer.
        self.failure = ""
        self.arrived = time.monotonic()  # When the piece that was read last came.
        self.began = math.inf  # When the first piece came.
        self._response = response
        self._pieces: deque[tuple[bytes, float]] = deque()
        self._size, self._over, self._changed = 0, False, threading.Condition()
        threading.Thread(target=self._receive, daemon=True).start()

    def read(self, count: int) -> bytes:
        with self._changed:
            if not self.start():
                return b""
            data, self.arrived = self._pieces.popleft()
            if data[count:]:
                self._pieces.appendleft((data[count:], self.arrived))
            self._size -= min(len(data), count)
            self._changed.notify_all()
            return data[:count]

    def start(self) -> bytes:
        """Wait for the next piece, and return it without taking it."""
        with self._changed:
            self._changed.wait_for(lambda: self._pieces or self._over)
            return self._pieces[0][0] if self._pieces else b""

    def is_a_file(self, patience: float = 0) -> bool:
        """Tell whether it has shown itself to be no live source, within `patience` seconds."""
        if self.has_length:
            return True
        with self._changed:
            self._changed.wait_for(lambda: self._over or self.has_piled_up, patience)
        return self.is_whole or self.has_piled_up

    def close(self) -> None:
        with self._changed:
            self._over = True
            self._changed.notify_all()

    def _receive(self) -> None:
        raw = self._response.raw
        try:
            with self._response:
                while not self._over and (data := raw.read1(2**16, decode_content=True)):
                    with self._changed:
                        self._pieces.append((data, time.monotonic()))
                        self.began = min(self.began, time.monotonic())
                        self._size += len(data)
                        self.has_piled_up |= self._size > _MOST_BYTES
                        self._changed.notify_all()
                        self._changed.wait_for(lambda: self._size <= _MOST_BYTES or self._over)
            self.is_whole = not self._over and raw.chunked
        except urllib3.exceptions.TimeoutError:
            self.failure = "timed out"
        except urllib3.exceptions.HTTPError, OSError:
            self.failure = "the connection broke"
        finally:
            self.close()


def open_body(address: Address, timeout: float) -> Body | None:
    """Return None for what FFmpeg must fetch itself: a playlist, or a file that it can seek in."""
    if address.url.partition("?")[0].lower().endswith((".m3u8", ".mpd")):
        return None

    def get(auth: requests.auth.AuthBase | None) -> requests.Response:
        headers = {"Range": "bytes=0-", "Accept-Encoding": "identity"}
        return requests.get(address.url, headers=headers, auth=auth, stream=True, timeout=timeout)

    try:
        parts = urlsplit(address.url)
        login = unquote(parts.username or ""), unquote(parts.password or "")
        # Left to itself, requests would send a password as Latin-1.
        response = get(
            requests.auth.HTTPBasicAuth(*map(os.fsencode, login)) if any(login) else None
        )
        if parts.username and "digest" in response.headers.get("WWW-Authenticate", "").lower():
            response.close()
            response = get(requests.auth.HTTPDigestAuth(*login))
    except requests.Timeout:
        raise YoloError(f"no video came within {timeout:g} s.", address.shown) from None
    except requests.exceptions.SSLError:
        raise YoloError("the server's certificate could not be verified.", address.shown) from None
    except ValueError:
        raise YoloError("this is not a valid URL, or it leads to none.", address.shown) from None
    except requests.RequestException:  # Its own message would show the URL's secrets.
        raise YoloError("the server cannot be reached.", address.shown) from None
    if not response.ok:
        response.close()
        raise YoloError(f"the server answered {response.status_code}.", address.shown)
    body = Body(response)
    can_seek = response.status_code == 206 or response.headers.get("Accept-Ranges") == "bytes"
    if (can_seek and body.has_length) or body.start().lstrip().startswith(_PLAYLISTS):
        body.close()
        return None
    return body
