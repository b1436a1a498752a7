"""Reading a guide's examples, and running them as a person at a terminal would."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_BLOCK = re.compile(
    r"```(sh|python)\n(.*?)```\n(?:\n(<!-- varies -->\n)?```(?:text|json)\n(.*?)```)?", re.DOTALL
)
_NUMBER = r"(\d+(?:\.\d+)?)"


class Example(NamedTuple):
    language: str
    code: str
    varies: bool  # Its output depends on the machine.
    output: str  # What the page shows after it, if anything.


def examples(page):
    """List a page's examples, but for those that install or download something."""
    found = _BLOCK.findall(page.read_text(encoding="utf-8"))
    return [
        Example(language, code, bool(varies), output)
        for language, code, varies, output in found
        if not re.search(r"pip install|git clone|https://", code)
    ]


def run(example, folder):
    """Return the exit status, stdout and stderr. Only stdout is a terminal."""
    shells = {"sh": ["bash", "-e", "-o", "pipefail"], "python": [sys.executable]}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    screen, terminal = os.openpty()
    with (
        tempfile.TemporaryFile("w+") as errors,
        open(screen, "rb", buffering=0) as shown,
        ThreadPoolExecutor(1) as reader,
        subprocess.Popen(
            [*shells[example.language], "-c", example.code],
            cwd=folder,
            env=os.environ | {"PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=terminal,
            stderr=errors,
            start_new_session=True,
        ) as process,
    ):
        os.close(terminal)
        printed = reader.submit(_until_closed, shown)
        try:
            status = process.wait(500)
        finally:
            with suppress(ProcessLookupError):  # An example that fails may leave a server behind.
                os.killpg(process.pid, signal.SIGKILL)
        errors.seek(0)
        text = re.sub(r"\r|\x1b\[[\d;]*m", "", printed.result().decode())  # jq adds colours.
        return status, text, errors.read()


def _until_closed(screen):
    printed = b""
    with suppress(OSError):  # That is how a terminal's output ends.
        while piece := screen.read(65536):
            printed += piece
    return printed


def words_and_numbers(output):
    """Part an output into what must be equal, and what may differ in its last digits."""
    parts = re.split(_NUMBER, output)
    return " ".join(parts[::2]).split(), list(map(float, parts[1::2]))
