"""Listening on a port, and telling this machine's names from those of other sites."""

import ipaddress
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from yolocli.core.errors import YoloError, check_number

LOOPBACK = "127.0.0.1"
_PRIVATE_DOMAINS = (".localhost", ".local", ".lan", ".internal", ".home.arpa")


def listen(host: str, port: int) -> socket.socket:
    """With port 0, the system chooses one."""
    check_number("a port", port, 0, 65_535)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, UnicodeError, TypeError) as error:
        reason = (getattr(error, "strerror", None) or str(error)).partition(" (while")[0]
        raise YoloError(f"cannot listen on {host}, port {port}: {reason}.") from None


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_local_name(header: str) -> bool:
    """Tell whether a Host header is an address, or a name that only a local network can give.

    Another site could point its own name at this machine, and then read the answers as its own.
    """
    with suppress(ValueError):
        host = urlsplit(f"//{header}").hostname or ""
        return (
            "." not in host or host.endswith(_PRIVATE_DOMAINS) or bool(ipaddress.ip_address(host))
        )
    return False
