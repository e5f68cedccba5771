"""A text and named arrays in the safetensors layout, under a checksum. docs/model-file.md gives the format.

No array is held twice on its way to or from the file, as it would be with the safetensors library.
"""

import hashlib
import json
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

from millpond.errors import TooLargeError
from millpond.runtime.memory import require_memory

MOST_BYTES = 64 * 10**9
MOST_HEADER_BYTES = 10**8  # The layout's own limit.
_MEMORY_PER_HEADER_BYTE = 20

_MARK = b'{"__metadata__":{"millpond":"'
_CHECKSUM, _CHECKSUM_BYTES = "sha256", 32  # The last array, which covers every byte before it.
_BYTES_AT_ONCE = 2**18
_NAMES = {np.dtype(bool): "BOOL"} | {
    np.dtype(f"<{code}"): f"{code[0].upper()}{8 * int(code[1])}"
    for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
}
_DTYPES = {name: dtype for dtype, name in _NAMES.items()}


def is_container(start: bytes) -> bool:
    """Whether a file that starts with these bytes is one of millpond's."""
    return start[8:].startswith(_MARK)


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _require_within_limits(size: int, header_size: int) -> None:
    for what, own, most in (("size", size, MOST_BYTES), ("description", header_size, MOST_HEADER_BYTES)):
        if own > most:
            raise TooLargeError(f"its {what} is {own:,} bytes, and the limit is {most:,}")


def pack(text: str, arrays: Mapping[str, np.ndarray]) -> Iterator[bytes]:
    """The file's bytes, a piece at a time."""
    header: dict[str, Any] = {"__metadata__": {"millpond": text}}
    ordered = sorted(arrays.items(), key=lambda item: -item[1].itemsize)  # So that each is aligned.
    end = 0
    for name, array in (*ordered, (_CHECKSUM, np.empty(_CHECKSUM_BYTES, np.uint8))):
        if (dtype := array.dtype.newbyteorder("<")) not in _NAMES:
            raise TypeError(f"A model file cannot hold an array of {array.dtype}.")
        header[name] = {"dtype": _NAMES[dtype], "shape": array.shape, "data_offsets": [end, end := end + array.nbytes]}
    head = json.dumps(header, separators=(",", ":")).encode()
    head += b" " * (-len(head) % 8)
    _require_within_limits(8 + len(head) + end, len(head))
    return _with_checksum(len(head).to_bytes(8, "little") + head, [array for _, array in ordered])


def _with_checksum(head: bytes, arrays: list[np.ndarray]) -> Iterator[bytes]:
    checksum = hashlib.sha256(head)
    yield head
    for array in arrays:
        whole = _bytes_of(np.ascontiguousarray(array, array.dtype.newbyteorder("<")))
        for start in range(0, len(whole), _BYTES_AT_ONCE):
            # A copy, so that what is summed is what is written even if another thread is training the model.
            checksum.update(piece := bytes(whole[start : start + _BYTES_AT_ONCE]))
            yield piece
    yield checksum.digest()


def unpack(file: BinaryIO) -> tuple[str, dict[str, np.ndarray]]:
    """What `pack` was given. Nothing large is read until the file is known to have the size that its header gives."""
    size, start = os.fstat(file.fileno()).st_size, file.read(8 + len(_MARK))
    if not is_container(start):
        raise ValueError("it is another kind of file, or its start is damaged" if start else "it is empty")
    header_size = int.from_bytes(start[:8], "little")
    if not len(start) <= 8 + header_size <= size:
        raise ValueError("it is damaged or cut short")
    _require_within_limits(size, header_size)
    head = start + file.read(8 + header_size - len(start))
    text, layout = _parsed(head)
    whole = len(head) + sum(math.prod(shape) * dtype.itemsize for shape, dtype in layout.values()) + _CHECKSUM_BYTES
    if size != whole:
        raise ValueError(f"it is damaged or cut short, as it has {size:,} bytes of the {whole:,} that were written")
    require_memory(size + _MEMORY_PER_HEADER_BYTE * header_size, "it", "Use a larger machine")
    arrays, checksum = {name: np.empty(*each) for name, each in layout.items()}, hashlib.sha256(head)
    for piece in map(_bytes_of, arrays.values()):
        file.readinto(piece)  # type: ignore[attr-defined]
        checksum.update(piece)
    if file.read(_CHECKSUM_BYTES) != checksum.digest():
        raise ValueError("it is damaged, as its checksum does not match its content")
    return text, arrays


def _parsed(head: bytes) -> tuple[str, dict[str, tuple[list[int], np.dtype[Any]]]]:
    """The text, and each array's shape and type in the order of the file."""
    try:
        header = json.loads(head[8:])
        text = header.pop("__metadata__")["millpond"]
        del header[_CHECKSUM]
        entries = sorted(header.items(), key=lambda item: item[1]["data_offsets"])
        return text, {name: ([*map(int, each["shape"])], _DTYPES[each["dtype"]]) for name, each in entries}
    except (ValueError, TypeError, LookupError) as error:
        raise ValueError("its header is damaged") from error
