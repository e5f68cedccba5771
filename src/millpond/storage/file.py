"""Reading and writing the safetensors container. docs/model-file.md gives the format."""

import hashlib
import json
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from millpond.errors import ModelFileError
from millpond.runtime.memory import require_memory
from millpond.storage.atomic import write_atomically
from millpond.storage.tree import Decoder, Encoder

VERSION = 1
_BLANK = "0" * 64
_MARK = b'"millpond":"'
_MARK_AT = len(b'12345678{"__metadata__":{')
_DIGEST = slice(_MARK_AT + len(_MARK), _MARK_AT + len(_MARK) + len(_BLANK))


def _digest(content: bytes | bytearray) -> bytes:
    """SHA-256 of every byte but the digest's own."""
    checksum = hashlib.sha256(memoryview(content)[: _DIGEST.start])
    checksum.update(memoryview(content)[_DIGEST.stop :])
    return checksum.hexdigest().encode()


def dump(value: Any, kind: str = "model") -> bytes:
    """The bytes of a file that holds `value`."""
    encoder = Encoder()
    document = json.dumps({"kind": kind, "version": VERSION, "content": encoder.encode(value)})
    if encoder.needed:
        functions = ", ".join(f"{name!r}: ..." for name in sorted(encoder.needed))
        warnings.warn(f"A {kind} file holds no code. Load it with load(path, functions={{{functions}}}).", stacklevel=4)
    content = bytearray(safetensors.numpy.save(encoder.arrays, metadata={"millpond": _BLANK + document}))
    content[_DIGEST] = _digest(content)
    return bytes(content)


def save(model: Any, path: str | os.PathLike[str], kind: str = "model") -> None:
    """Write `model` to `path`. A failure leaves any earlier file there untouched."""
    write_atomically(path, dump(model, kind))


def load(
    path: str | os.PathLike[str], *, functions: Mapping[str, Callable[..., Any]] | None = None, kind: str = "model"
) -> Any:
    """Read what `save` wrote. No code is run: `functions` supplies, by name, any Python callables that it used."""
    with Path(path).open("rb") as file:
        if file.read(_DIGEST.start)[_MARK_AT:] != _MARK:
            raise ModelFileError(f"{path} is not a millpond {kind} file, or its start is damaged.")
        require_memory(3 * os.fstat(file.fileno()).st_size, f"Loading {path}", "Use a larger machine.")
        file.seek(0)
        content = file.read()
    if content[_DIGEST] != _digest(content):
        raise ModelFileError(f"{path} is damaged: its checksum does not match its content.")
    try:
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        document = json.loads(header["__metadata__"]["millpond"][len(_BLANK) :])
        if document["kind"] != kind:
            raise ValueError(f"it is a {document['kind']} file")
        if document["version"] != VERSION:
            raise ValueError(f"it has format {document['version']} and this millpond reads {VERSION}; upgrade millpond")
        return Decoder(safetensors.numpy.load(content), functions or {}).decode(document["content"])
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, safetensors.SafetensorError) as error:
        raise ModelFileError(f"{path} cannot be read as a millpond {kind}: {error}") from error
