"""Saving and loading, with the file's kind and version, and errors that name it."""

import json
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from millpond.errors import ModelFileError, TooLargeError
from millpond.storage import container
from millpond.storage.atomic import write_atomically
from millpond.storage.tree import Decoder, Encoder

VERSION = 1

Functions = Mapping[str, Callable[..., Any]]


def _pieces(value: Any, kind: str) -> tuple[Iterator[bytes], set[str]]:
    """The file's bytes, and the functions that loading it will need."""
    encoder = Encoder()
    document = {"kind": kind, "version": VERSION, "content": encoder.encode(value)}
    return container.pack(json.dumps(document, separators=(",", ":")), encoder.arrays), encoder.needed


def dump(value: Any) -> bytes:
    """The bytes of a model file that holds `value`."""
    return b"".join(_pieces(value, "model")[0])


def write(value: Any, path: str | os.PathLike[str], kind: str) -> None:
    try:
        pieces, needed = _pieces(value, kind)
    except TooLargeError as error:
        raise TooLargeError(f"{path} was not written: {error}.") from None
    write_atomically({path: pieces})
    if needed:
        functions = ", ".join(f"{name!r}: ..." for name in sorted(needed))
        warnings.warn(f"{path} holds no code. Load it with load(path, functions={{{functions}}}).", stacklevel=4)


def read(path: str | os.PathLike[str], kind: str, functions: Functions | None, finish: Callable[[Any], Any]) -> Any:
    """What `finish` makes of the content of a file of this kind."""
    refusal = f"{path} cannot be read as a millpond {kind} file"
    with open(os.fspath(path), "rb") as file:
        try:
            text, arrays = container.unpack(file)
            document = json.loads(text)
            if document["version"] != VERSION:
                raise ValueError(f"it has format {document['version']}, not {VERSION}; upgrade millpond")
            if document["kind"] != kind:
                raise ValueError(f"its kind is {document['kind']!r}")
            return finish(Decoder(arrays, functions or {}).decode(document["content"]))
        except MemoryError as error:
            reason = str(error) if isinstance(error, TooLargeError) else "it does not fit in memory"
            raise TooLargeError(f"{refusal}: {reason.rstrip('.')}.") from None
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        except Exception as error:  # Whatever the content makes a constructor or a rule raise.
            reason = (
                str(error) if isinstance(error, ValueError | ImportError) else f"its content is malformed ({error})"
            )
            raise ModelFileError(f"{refusal}: {reason[:300].rstrip('.')}.") from error


def _savable(model: Any) -> Any:
    if not hasattr(model, "save"):
        raise TypeError(f"a model file holds an estimator or a stream, not a {type(model).__name__}")
    return model


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an estimator or a stream to `path`. A failure leaves any earlier file there untouched."""
    write(_savable(model), path, "model")


def load(path: str | os.PathLike[str], *, functions: Functions | None = None) -> Any:
    """Read what `save` wrote. No code is run: `functions` supplies, by name, any Python callables that it used."""
    return read(path, "model", functions, _savable)
