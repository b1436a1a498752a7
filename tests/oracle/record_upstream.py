"""Record the shapes and weights length that Darknet computes for a folder of cfgs. Run in tests/:

python -m oracle.record_upstream CFG_FOLDER ALEXEYAB_DARKNET PJREDDIE_DARKNET

The folder has a subfolder for each fork. The programs are run in their own folders.
"""

import re
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from oracle.record import write

# A row of Darknet's table of layers that ends in "-> width x height x channels".
ROW = re.compile(r"^ *(\d+) [a-z].*-> *(\d+) *x *(\d+) *x *(\d+)", re.MULTILINE)


def shapes_digest(shapes):
    return zlib.crc32(repr(shapes).encode())


def measure(cfg, darknet):
    with tempfile.TemporaryDirectory() as folder:
        copy, start, saved = (Path(folder, name) for name in ("a.cfg", "a.weights", "b.weights"))
        text = cfg.read_text()
        if "[contrastive]" not in text:  # That layer stops on a batch of one.
            text = re.sub(r"(?m)^(batch|subdivisions) *=.*", r"\1=1", text)
        copy.write_text(text)
        start.write_bytes(bytes(16))
        command = [darknet, "partial", copy, start, saved, "9999"]
        done = subprocess.run(command, capture_output=True, text=True, cwd=darknet.parent, input="")
        if done.returncode:
            return None
        rows = {int(index): tuple(map(int, shape)) for index, *shape in ROW.findall(done.stderr)}
        last = max(rows, default=0)
        return {
            "bytes": saved.stat().st_size,
            "unprinted": [index for index in range(last) if index not in rows],
            "last": last,
            "shapes": shapes_digest(list(rows.values())),
        }


if __name__ == "__main__":
    root, alexeyab, pjreddie = (Path(argument).absolute() for argument in sys.argv[1:])
    answers = {}
    for cfg in sorted(root.rglob("*.cfg")):
        name = cfg.relative_to(root).as_posix()
        # Each fork stops on a few cfgs, even its own, that the other reads.
        order = (alexeyab, pjreddie) if name.startswith("alexeyab") else (pjreddie, alexeyab)
        answers[name] = measure(cfg, order[0]) or measure(cfg, order[1])
    write("upstream.json", answers)
