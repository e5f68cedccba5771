"""A text and named arrays in the safetensors layout, under a checksum. docs/model-file.md gives the format.

Arrays pass straight between their own memory and the file. The safetensors library would copy them twice, and ends
the process if memory runs out while it does.
"""

import hashlib
import json
import math
import os
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from millpond.errors import TooLargeError
from millpond.runtime.memory import require_memory

MOST_BYTES = 64 * 10**9
MOST_HEADER_BYTES = 10**8  # The layout's own limit.
_MEMORY_PER_HEADER_BYTE = 20

_MARK = b'{"__metadata__":{"millpond":"'
_BLANK = "0" * 64
_DIGEST = slice(8 + len(_MARK), 8 + len(_MARK) + len(_BLANK))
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


def _digest(head: bytes, body: list[memoryview]) -> bytes:
    """SHA-256 of every byte but the digest's own."""
    checksum = hashlib.sha256(head[: _DIGEST.start])
    for piece in (memoryview(head)[_DIGEST.stop :], *body):
        checksum.update(piece)
    return checksum.hexdigest().encode()


def _require_within_limits(size: int, header_size: int) -> None:
    for what, own, most in (("size", size, MOST_BYTES), ("description", header_size, MOST_HEADER_BYTES)):
        if own > most:
            raise TooLargeError(f"its {what} is {own:,} bytes, and the limit is {most:,}")


def pack(text: str, arrays: Mapping[str, np.ndarray]) -> list[bytes | memoryview]:
    """The file's bytes, in pieces that share the arrays' memory."""
    header: dict[str, Any] = {"__metadata__": {"millpond": _BLANK + text}}
    body, end = [], 0
    for name, array in sorted(arrays.items(), key=lambda item: -item[1].itemsize):  # So that each is aligned.
        if (dtype := array.dtype.newbyteorder("<")) not in _NAMES:
            raise TypeError(f"A model file cannot hold an array of {array.dtype}.")
        body.append(_bytes_of(np.ascontiguousarray(array, dtype)))
        header[name] = {"dtype": _NAMES[dtype], "shape": array.shape, "data_offsets": [end, end := end + array.nbytes]}
    head = json.dumps(header, separators=(",", ":")).encode()
    head += b" " * (-len(head) % 8)
    _require_within_limits(8 + len(head) + end, len(head))
    head = len(head).to_bytes(8, "little") + head
    return [head[: _DIGEST.start], _digest(head, body), memoryview(head)[_DIGEST.stop :], *body]


def unpack(file: BinaryIO) -> tuple[str, dict[str, np.ndarray]]:
    """What `pack` was given. Nothing large is read until the file is known to have the size that its header gives."""
    size, start = os.fstat(file.fileno()).st_size, file.read(_DIGEST.stop)
    if not is_container(start):
        raise ValueError("it is another kind of file, or its start is damaged" if start else "it is empty")
    header_size = int.from_bytes(start[:8], "little")
    if not len(start) <= 8 + header_size <= size:
        raise ValueError("it is damaged or cut short")
    _require_within_limits(size, header_size)
    head = start + file.read(8 + header_size - len(start))
    text, layout = _parsed(head)
    if size != (whole := len(head) + sum(math.prod(shape) * dtype.itemsize for shape, dtype in layout.values())):
        raise ValueError(f"it is damaged or cut short, as it has {size:,} bytes of the {whole:,} that were written")
    require_memory(size + _MEMORY_PER_HEADER_BYTE * header_size, "it", "Use a larger machine")
    arrays = {name: np.empty(*each) for name, each in layout.items()}
    body = [_bytes_of(array) for array in arrays.values()]
    for piece in body:
        file.readinto(piece)  # type: ignore[attr-defined]
    if head[_DIGEST] != _digest(head, body):
        raise ValueError("it is damaged, as its checksum does not match its content")
    return text, arrays


def _parsed(head: bytes) -> tuple[str, dict[str, tuple[list[int], np.dtype[Any]]]]:
    """The text, and each array's shape and type in the order of the file."""
    try:
        header = json.loads(head[8:])
        text = header.pop("__metadata__")["millpond"][len(_BLANK) :]
        entries = sorted(header.items(), key=lambda item: item[1]["data_offsets"])
        return text, {name: ([*map(int, each["shape"])], _DTYPES[each["dtype"]]) for name, each in entries}
    except (ValueError, TypeError, LookupError) as error:
        raise ValueError("its header is damaged") from error
