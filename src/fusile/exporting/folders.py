"""Puts an export's files into a folder. It replaces only those that an earlier export has left unchanged."""

import hashlib
import json
import os
from collections.abc import Collection
from pathlib import Path

_MANIFEST, _FORMAT = ".fusile-export.json", "fusile export 1"


def _digest(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _in_the_way(path: Path) -> FileExistsError:
    return FileExistsError(f"{path} was not written by an export, or has changed since; move it away")


def replaceable(folder: Path, names: Collection[str]) -> set[str]:
    """The files of the earlier export. Raises if anything else has one of these names."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise _in_the_way(folder)
    manifest, ours = folder / _MANIFEST, set[str]()
    if os.path.lexists(manifest):
        try:
            listed = json.loads(manifest.read_bytes())[_FORMAT]
            ours = {
                each.name
                for each in folder.iterdir()
                if each.name in listed and _digest(each) in listed[each.name]
            }
        except (OSError, ValueError, LookupError, TypeError):
            raise _in_the_way(manifest) from None
    for name in names:
        if name not in ours and os.path.lexists(folder / name):
            raise _in_the_way(folder / name)
    return ours


def install(staged: Path, folder: Path, names: Collection[str]) -> None:
    """Each file moves in whole, so a process that has loaded the earlier library is not disturbed."""
    earlier = replaceable(folder, names)
    # The manifest knows the earlier files too, so that an interrupted export can be run again.
    listed = {name: [_digest(folder / name)] for name in earlier}
    for name in names:
        listed.setdefault(name, []).append(_digest(staged / name))
    (staged / _MANIFEST).write_text(json.dumps({_FORMAT: listed}, indent=1), encoding="utf-8")
    for name in (_MANIFEST, *names):
        os.replace(staged / name, folder / name)
    for name in earlier.difference(names):
        (folder / name).unlink()
