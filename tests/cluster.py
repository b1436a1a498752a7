"""A Ray cluster on loopback."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

RAY = str(Path(sys.executable).with_name("ray"))
# Ray would take 127.0.0.1 to mean the machine's public address.
HEAD, OTHER = "127.0.0.2", "127.0.0.3"
# The first keeps the head and the driver on loopback. The health checks find a dead node quickly.
ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "unset:",  # A head reports even that reporting is off.
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
    "GRPC_ENABLE_FORK_SUPPORT": "0",  # With it, the server for a new client sometimes dies.
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Node:
    def __init__(self, home, *options):
        is_head = "--head" in options
        # Without this file, Ray's head asks cloud metadata servers where it is running.
        home.mkdir()
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.cache, log = home / "cache", home / "log"
        own = {"HOME": str(home), "YOLOCLI_CACHE": str(self.cache), "PYTHONUNBUFFERED": "1"}
        common = [
            *("--block", f"--node-ip-address={HEAD if is_head else OTHER}", "--num-cpus=1"),
            *("--object-store-memory=100000000", "--min-worker-port=0", "--max-worker-port=0"),
            f"--dashboard-agent-listen-port={free_port()}",
        ]
        own["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = str(int(not is_head))  # Needed to join.
        with log.open("w") as stream:
            self.process = subprocess.Popen(
                [RAY, "start", *common, *options],
                env=os.environ | ENVIRONMENT | own,
                cwd=home,
                stdout=stream,
                stderr=stream,
                start_new_session=True,
            )
        deadline = time.monotonic() + 120
        while "Ray runtime started" not in log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(log.read_text())
            time.sleep(0.1)

    def processes(self, title=""):
        """Yield this node's processes whose command line has `title`."""
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                pid = int(folder.name)
                if os.getsid(pid) == self.process.pid and title in (folder / "cmdline").read_text():
                    yield pid

    def kill(self):
        for pid in list(self.processes()):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def cluster(*head_options):
    """Yield the head's address, and a function that adds a node."""
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        port = free_port()

        def start(*options):
            node = Node(root / str(free_port()), *options)
            stack.callback(node.kill)
            return node

        head = "--head", "--include-dashboard=false", "--disable-usage-stats"
        start(*head, f"--port={port}", f"--temp-dir={root}/ray", *head_options)
        yield f"{HEAD}:{port}", lambda *options: start(f"--address={HEAD}:{port}", *options)
