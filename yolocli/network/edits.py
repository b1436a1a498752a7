"""Changing a few values in a cfg, and leaving every other byte as it was."""

import re
from collections import defaultdict

from yolocli.network.cfg import Section
from yolocli.network.graph import Network
from yolocli.storage.files import reporting


class Edits:
    def __init__(self, network: Network) -> None:
        with reporting(network.path):
            self._lines = network.path.read_bytes().splitlines(keepends=True)
        self._added: dict[int, bytes] = defaultdict(bytes)

    def set(self, section: Section, **values: object) -> None:
        for key, value in values.items():
            text, index = str(value).encode(), section.locate(key).line - 1
            line = self._lines[index]
            if section.locate(key) == section.where:
                ending = line[len(line.rstrip(b"\r\n")) :]
                self._added[index] += key.encode() + b"=" + text + ending
            elif match := re.match(rb"[^=]*=[ \t]*([^#;\r\n]*[^#;\s])", line):
                self._lines[index] = line[: match.start(1)] + text + line[match.end(1) :]

    def disable(self, section: Section, key: str) -> None:
        if (where := section.locate(key)) != section.where:
            self._lines[where.line - 1] = b"#" + self._lines[where.line - 1]

    def result(self) -> bytes:
        return b"".join(line + self._added[index] for index, line in enumerate(self._lines))
