"""Replaces a file and its `.meta` together, or leaves both as they were."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Callable
from typing import BinaryIO


def replace(path: str, write: Callable[[BinaryIO], object], meta_path: str, meta: bytes) -> None:
    path, meta_path = _writable(path), _writable(meta_path)
    with contextlib.ExitStack() as drafts:
        new_data = _draft(drafts, path, write)
        new_meta = _draft(drafts, meta_path, lambda file: file.write(meta))
        old_meta = None
        if os.path.exists(meta_path):
            with open(meta_path, "rb") as old:
                old_meta = _draft(drafts, meta_path, lambda file: shutil.copyfileobj(old, file))
        os.replace(new_meta, meta_path)
        try:
            os.replace(new_data, path)
        except BaseException:
            if os.path.exists(new_data):
                os.replace(old_meta, meta_path) if old_meta else os.remove(meta_path)
            raise


def _writable(path: str) -> str:
    """A rename would replace a link, a device or a read-only file, where opening it would not."""
    target = os.path.realpath(path)
    if os.path.exists(target):
        if not os.path.isfile(target):
            raise OSError(errno.EINVAL, f"{path} is not a regular file")
        if not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, f"{path} is read-only")
    return target


def _draft(drafts: contextlib.ExitStack, target: str, write: Callable[[BinaryIO], object]) -> str:
    draft = os.path.join(os.path.dirname(target), f".fusile-{secrets.token_hex(8)}.tmp")
    with open(draft, "xb") as file:
        drafts.callback(_discard, draft)
        with contextlib.suppress(OSError):  # it is new, or the file system has no modes
            shutil.copymode(target, draft)
        write(file)
        file.flush()
        os.fsync(file.fileno())
    return draft


def _discard(draft: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.remove(draft)
