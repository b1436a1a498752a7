"""The files that --resume keeps beside an output."""

import os
from pathlib import Path

from yolocli.storage.files import read_start, reporting

# The digest of the cfg and weights that release 0.1.0 had built in.
_FIRST_BUILT_IN = "ab8bc75f462da79686b5ec28ae51deba"


def settings_file(output: Path) -> Path:
    """Return where a job with --resume keeps its settings: beside its file or folder."""
    named = Path(os.path.abspath(output)) if output.name in ("", "..") else output
    return named.parent / f"{named.name}.resume"


def names_file(output: Path) -> Path:
    return settings_file(output).with_suffix(".resume-names")


def other_model(saved_digest: object) -> str:
    """Name the model that a job was begun with, given that it is not the present one."""
    if saved_digest == _FIRST_BUILT_IN:
        return "the built-in model of release 0.1.0, which gives other boxes than today's"
    return "another model"


def forget_settings(output: Path) -> None:
    """Once another job has written to an output, what they say of it is no longer true."""
    if os.path.isfile(file := settings_file(output)):
        with reporting(file):
            if b"yolocli_resume" in read_start(file, 64):
                file.unlink(missing_ok=True)
                names_file(output).unlink(missing_ok=True)
