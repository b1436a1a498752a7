"""The names of devices. The command line checks them before it loads any library."""

import re

from yolocli.core.errors import UsageError


def check_device(name: str, cuda_only: bool = False) -> str:
    known = ["auto", "cpu", "cuda", "cuda:N", *(() if cuda_only else ("mps", "intel", "intel:N"))]
    if re.sub(r":[0-9]{1,4}\Z", ":N", str(name)) not in known or str(name).endswith(":N"):
        raise UsageError(
            f"the device must be {', '.join(known[:-1])} or {known[-1]}, not {name!r}."
        )
    return name
