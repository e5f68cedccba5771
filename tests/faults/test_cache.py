"""Whatever happens to the compiled kernels on disk costs a compilation and nothing else."""

import errno
import os
from pathlib import Path

import numba
import pytest

from millpond.kernels import compiling


def halved(x):
    return x / 2


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    numba.config.reload_config()
    yield tmp_path
    monkeypatch.undo()
    numba.config.reload_config()


def was_cached(value=3):
    kernel = compiling.compiled(halved)
    assert kernel(value) == value / 2
    return bool(kernel.stats.cache_hits)


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda whole: whole[:-99], lambda whole: whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:]],
)
def test_a_damaged_file_is_replaced(damage, folder):
    assert not was_cached()
    (path,) = folder.rglob("*.nbc")
    path.write_bytes(damage(path.read_bytes()))
    assert (was_cached(), was_cached()) == (False, True)


def test_one_signature_never_gets_the_code_of_another(folder):
    was_cached(3), was_cached(3.0)
    first, second = folder.rglob("*.nbc")
    first.write_bytes(second.read_bytes())
    assert sorted([was_cached(3), was_cached(3.0)]) == [False, True]


def test_an_edit_to_any_kernel_compiles_again(monkeypatch):
    was_cached()
    monkeypatch.setattr(compiling, "_SOURCES", b"edited")
    assert not was_cached()


def test_a_full_disk_is_no_error(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", full)
    assert (was_cached(), was_cached()) == (False, False)
