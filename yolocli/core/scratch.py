"""Temporary folders that users should never have to read about."""

_folders: list[str] = []


def hide(folder: str) -> None:
    """Show the paths below this folder, which ends in a separator, as starting from it."""
    _folders.append(folder)


def shown(text: str) -> str:
    for folder in _folders:
        text = text.replace(folder, "")
    return text
