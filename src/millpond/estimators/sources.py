"""Arrays that live on disk or on a cluster: memory maps, and anything with chunks, such as Dask, Zarr and HDF5."""

import math
import mmap
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from millpond.arrays import Floats
from millpond.engine.stored import PerThread, Rows
from millpond.runtime import cluster
from millpond.runtime.memory import require_memory

SMALL_BYTES = 2**24  # An array up to this size is simply loaded.
_WINDOW_BYTES = 2**23
_LARGEST_WINDOW_BYTES = 2**28
_GROWTH = 8
_SLICED_UNREAD = (("dask.array", "Array"), ("xarray", "Variable"), ("numpy", "ndarray"))


def is_a(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_stored(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return isinstance(value, np.memmap)
    return hasattr(value, "chunks") and hasattr(value, "shape") and isinstance(getattr(value, "dtype", None), np.dtype)


def stays_stored(arrays: list[Any]) -> bool:
    """Whether to train without loading: the arrays are large, or a cluster can read them for itself."""
    stored = [array for array in arrays if is_stored(array)]
    if not stored or sum(array.size for array in stored) * 8 > SMALL_BYTES:
        return bool(stored)
    return cluster.current() is not None and not isinstance(stored[0], np.memmap)


def _of_known_shape(array: Any, name: str) -> Any:
    if any(map(math.isnan, array.shape)):
        raise ValueError(f"{name} is a Dask array of unknown length. Call {name}.compute_chunk_sizes() first.")
    return array


def loaded(array: Any, name: str) -> Any:
    if isinstance(array, np.memmap) and array.dtype == float:
        return array
    require_memory(16.0 * _of_known_shape(array, name).size, f"Loading {name}", "Pass a slice of it at a time.")
    return _fetched(array)


def _fetched(array: Any) -> Any:
    """A thread or a worker evaluates its own rows, unless they are held on the cluster or a caller asks for them."""
    if not is_a(array, "dask.array", "Array"):
        return np.asanyarray(array)
    return array.compute(scheduler=None if cluster.current() or cluster.holds(array) else "synchronous")


@dataclass(frozen=True, eq=False)
class _Mapped:
    """A memory map that travels as its file's name."""

    array: Any

    def __reduce__(self) -> Any:
        array = root = self.array
        while isinstance(root.base, np.ndarray):
            root = root.base
        if not (isinstance(root.base, mmap.mmap) and root.filename and root.mode != "c"):
            return _Mapped, (np.asarray(array),)
        root.flush()
        offset = root.offset + array.ctypes.data - root.ctypes.data
        return _reopened, (str(root.filename), (array.shape, array.dtype), offset, array.strides, _ends(array))


def _ends(array: Any) -> bytes:
    return array[:1].flat[:64].tobytes() + array[-1:].flat[-64:].tobytes()


def _reopened(path: str, layout: Any, offset: int, strides: tuple[int, ...], ends: bytes) -> _Mapped:
    remedy = "A memory-mapped file must be at the same path on every worker."
    try:
        array = np.ndarray(layout[0], layout[1], np.memmap(path, mode="r"), offset, strides)
    except (OSError, TypeError, ValueError) as error:
        raise OSError(f"A worker cannot map {path}. {remedy}") from error
    if _ends(array) != ends:
        raise OSError(f"A worker's {path} is not the caller's. {remedy}")
    return _Mapped(array)


class _Source:
    """An array as rows of channels. A stack's sequences are laid end to end."""

    def __init__(self, array: Any, is_stack: bool, recent: PerThread) -> None:
        self.held = _Mapped(array) if isinstance(array, np.memmap) else array
        self.recent, self.period = recent, array.shape[1] if is_stack else 1
        self.is_stack, self.width = is_stack, math.prod(array.shape[1 + is_stack :])
        self.row_bytes = max(1, self.width * array.dtype.itemsize)
        self.edges = self._window_edges(array)

    @property
    def array(self) -> Any:
        return self.held.array if isinstance(self.held, _Mapped) else self.held

    def _window_edges(self, array: Any) -> Any:
        """Where reading ahead stops: at the ends of chunks, so that each is decoded once."""
        chunks = getattr(array, "chunks", None) or ()
        if hasattr(array, "encoding"):
            chunks = [array.encoding.get("preferred_chunks", {}).get(name, 1) for name in array.dims]
        sizes = [size[0] if isinstance(size, tuple) else size for size in chunks] or [1, 1]
        rows, chunk = array.shape[0] * self.period, sizes[0] * self.period
        if self.is_stack and sizes[0] == 1:
            chunk = sizes[1]
        window = max(chunk, 1) * math.ceil(_WINDOW_BYTES / self.row_bytes / max(chunk, 1))
        return np.append(np.arange(0, rows, max(1, min(window, _LARGEST_WINDOW_BYTES // self.row_bytes))), rows)

    def _fetch(self, start: int, stop: int) -> Any:
        array, (first, at), last = self.array, divmod(start, self.period), (stop - 1) // self.period
        if not self.is_stack:
            return _fetched(array[start:stop]).reshape(-1, self.width)
        if first == last:
            return _fetched(array[first, at : at + stop - start]).reshape(-1, self.width)
        low, high = -(-start // self.period), stop // self.period
        head = [self._fetch(start, low * self.period)] if at else []
        tail = [self._fetch(high * self.period, stop)] if stop % self.period else []
        return _joined([*head, _fetched(array[low:high]).reshape(-1, self.width), *tail])

    def read(self, start: int, stop: int) -> Any:
        """Rows in their own type. A thread that reads on from where it was gets ever more, up to a window."""
        if isinstance(self.held, _Mapped):
            return self._fetch(start, stop)
        source, began, first, rows = self.recent.last or (None, 0, 0, ())
        end = first + len(rows)
        if source is not self or start < first or (start > end and not self._skips(end, start)):
            began, first, rows = start, start, self._fetch(start, stop)
        elif stop > end:
            reach = min(int(self.edges[np.searchsorted(self.edges, stop)]), began + _GROWTH * (stop - began))
            first, rows = start, _joined([rows[start - first :], self._fetch(max(start, end), reach)])
        self.recent.last = self, began, first, rows
        return rows[start - first : stop - first]

    def _skips(self, end: int, start: int) -> bool:
        """Whether reading on over a gap beats decoding a chunk again. Not where the rows would cross a network."""
        return (start - end) * self.row_bytes < _WINDOW_BYTES and cluster.current() is None

    def part(self, start: int, stop: int) -> tuple["_Source", int]:
        """A source with at least these rows, and the row at which it starts."""
        # A stack's sequences keep their one source, so that a chunk with many of them is read once.
        if self.is_stack or not any(is_a(self.array, *kind) for kind in _SLICED_UNREAD):
            return self, 0
        array = self.array[start:stop]
        if is_a(array, "dask.array", "Array") and not cluster.holds(array):  # Optimising would hide the futures.
            (array,) = sys.modules["dask"].optimize(array)
        source = _Source(array, False, self.recent)
        source.edges = np.unique(np.clip(self.edges, start, stop)) - start
        return source, start


def _joined(parts: list[Any]) -> Any:
    return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts)


@dataclass(eq=False)
class StoredSequence(Rows):
    source: _Source
    start: int  # In the source.
    shape: tuple[int, int]
    convert: Callable[[Any, int], Floats]  # Checks rows, given the number that the user knows the first by.
    first_row: int = 0

    def read(self, start: int, stop: int) -> Floats:
        return self.convert(self.source.read(self.start + start, self.start + stop), self.first_row + start)

    def part(self, start: int, stop: int) -> "StoredSequence":
        source, offset = self.source.part(self.start + start, self.start + stop)
        shape, first_row = (stop - start, self.shape[1]), self.first_row + start
        return replace(self, source=source, start=self.start + start - offset, shape=shape, first_row=first_row)


class Unread:
    """A stored array, with as much of NumPy's interface as checking its shape needs."""

    def __init__(self, array: Any, name: str, recent: PerThread, within: tuple[_Source, int] | None = None) -> None:
        self.array, self.name, self.recent, self.within = _of_known_shape(array, name), name, recent, within
        self.shape = tuple(map(int, array.shape[within is not None :]))
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["Unread"]:
        source = _Source(self.array, True, self.recent)
        return (Unread(self.array, self.name, self.recent, (source, i * source.period)) for i in range(len(self)))

    def rows(self, convert: Callable[[Any, int], Floats]) -> Any:
        source, start = self.within or (_Source(self.array, False, self.recent), 0)
        return StoredSequence(source, start, (len(self), source.width), convert)
