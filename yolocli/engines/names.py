"""The names of devices. The command line checks them before it loads any library."""

import re

from yolocli.core.errors import UsageError


def check_device(name: str, cuda_only: bool = False) -> str:
    if cuda_only:
        pattern, known = r"auto|cpu|cuda(:[0-9]{1,4})?", "auto, cpu, cuda or cuda:N"
    else:
        pattern = r"auto|cpu|mps|(cuda|intel)(:[0-9]{1,4})?"
        known = "auto, cpu, cuda, cuda:N, mps, intel or intel:N"
    if not re.fullmatch(pattern, str(name)):
        raise UsageError(f"the device must be {known}, not {name!r}.")
    return name
