"""Refusing work that would not fit in memory, before it starts."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from millpond.errors import TooLargeError

_ALWAYS_FITS = 2**26
# Threads' stacks and heaps and the BLAS's buffers take addresses too, and the BLAS aborts if it gets none.
_SPARE_ADDRESSES = 2**28
_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For cgroups v2 and v1: the limit, the usage, and the prefix of the counts that include subgroups.
_CONTROLLERS = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def free_memory() -> int:
    """The bytes that this process may still take: the least that the machine, `ulimit` and a container allow."""
    caps = [*_left_by_ulimit(), *_left_by_cgroups()] if sys.platform == "linux" else []
    return max(0, min([psutil.virtual_memory().available, *caps]))


def _left_by_ulimit() -> Iterator[int]:
    process = psutil.Process()
    for kind, usage in ((psutil.RLIMIT_AS, "vms"), (psutil.RLIMIT_DATA, "data")):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield limit - getattr(process.memory_info(), usage) - _SPARE_ADDRESSES


def _left_by_cgroups() -> Iterator[int]:
    """A limit on any group above ours binds too, and a container sees its own group as the root."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller in _CONTROLLERS:
            *files, prefix = _CONTROLLERS[controller]
            own = Path(group.lstrip("/"))
            for folder in (_GROUPS / controller / part for part in (own, *own.parents)):
                with suppress(OSError, ValueError):  # No such group here, or a limit of "max".
                    limit, used = (int((folder / name).read_text()) for name in files)
                    counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    cached = sum(int(counts.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
                    yield limit - used + cached


def fits(size: float) -> bool:
    return size < _ALWAYS_FITS or size < free_memory()


def require_memory(size: float, what: str, remedy: str) -> None:
    if not fits(size):
        raise TooLargeError(
            f"{what} needs about {size / 1e9:,.2f} GB of memory and {free_memory() / 1e9:,.2f} GB is free. {remedy}"
        )
