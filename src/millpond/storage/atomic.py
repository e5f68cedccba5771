"""Writing files so that they are either whole or untouched."""

import contextlib
import errno
import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any


def write_atomically(files: Mapping[Any, Iterable[bytes]]) -> None:
    """Write each path's pieces beside it, and replace none of the paths until all are on the disk."""
    drafts: dict[Any, Path] = {}
    try:
        for path, pieces in files.items():
            with _naming(path):
                if not _is_replaceable(path):
                    with open(path, "wb") as file:
                        file.writelines(pieces)
                    continue
                target = Path(os.path.realpath(path))
                drafts[path] = target.with_name(f".{target.name[:40]}.{uuid.uuid4().hex[:16]}.part")
                _write_draft(drafts[path], target, pieces)
        for path, draft in drafts.items():
            with _naming(path):
                draft.replace(os.path.realpath(path))
    finally:
        for draft in drafts.values():
            with contextlib.suppress(OSError):
                draft.unlink()


def _is_replaceable(path: Any) -> bool:
    """A pipe or a device is not."""
    try:
        return stat.S_ISREG(os.stat(path).st_mode)
    except FileNotFoundError:
        return True


def _write_draft(draft: Path, target: Path, pieces: Iterable[bytes]) -> None:
    replaces = target.exists()
    if replaces and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    # No one may open the draft of a private file before it has that file's permissions.
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if replaces else 0o666)) as file:
        if replaces:
            with contextlib.suppress(OSError, AttributeError):  # As far as the user and the system allow.
                os.chown(draft, -1, target.stat().st_gid)
                os.chown(draft, target.stat().st_uid, -1)
            shutil.copymode(target, draft)
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def _naming(path: Any) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
