"""Files past the limits are refused unread, and the others take little more memory than their bytes."""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from millpond import TooLargeError
from millpond.storage import container, file

LOAD_UNDER_A_CAP = """
import resource, sys, psutil
from millpond.storage.file import load
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**28,) * 2)
for path in sys.argv[1:]:
    try:
        load(path)
    except ValueError as error:
        print(type(error).__name__, error)
"""


def sparse_file(path, declared, size, header_size=256):
    """A file of `size` bytes after its header, which tells of an array of `declared` bytes."""
    array = {"dtype": "U8", "shape": [declared], "data_offsets": [0, declared]}
    header = json.dumps({"__metadata__": {"millpond": ""}, "0": array, "sha256": {}}, separators=(",", ":"))
    with path.open("wb") as opened:
        opened.write(header_size.to_bytes(8, "little") + header.encode().ljust(256))
        opened.truncate(8 + header_size + size + 32)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not enforce the cap.")
def test_huge_files_are_refused_by_name_under_a_cap_on_memory(tmp_path):
    cases = {
        sparse_file(tmp_path / "past", 10**11, 10**11): ("TooLargeError", "the limit is 64,000,000,000"),
        sparse_file(tmp_path / "wordy", 0, 0, 2 * 10**8): ("TooLargeError", "the limit is 100,000,000"),
        sparse_file(tmp_path / "large", 10**10, 10**10): ("TooLargeError", "GB of memory"),
        sparse_file(tmp_path / "padded", 8, 10**10): ("ModelFileError", "damaged"),
        sparse_file(tmp_path / "boastful", 10**13, 8): ("ModelFileError", "cut short"),
    }
    done = subprocess.run([sys.executable, "-c", LOAD_UNDER_A_CAP, *cases], capture_output=True, text=True, timeout=120)
    for path in cases:
        path.unlink()
    assert done.returncode == 0, done.stderr
    for line, (path, (kind, reason)) in zip(done.stdout.splitlines(), cases.items(), strict=True):
        assert line.startswith(f"{kind} {path}")
        assert reason in line


@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_HEADER_BYTES"])
def test_what_could_not_be_loaded_is_not_written(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(container, limit, 100)
    with pytest.raises(TooLargeError, match=r"big was not written.*the limit is 100"):
        file.write(np.ones(9), tmp_path / "big", "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("order", "CF")
def test_arrays_are_not_copied_on_their_way(order, tmp_path):
    array, path = np.ones((1000, 1000), order=order), tmp_path / "array"
    tracemalloc.start()
    try:
        file.write(array, path, "model")
        saving = tracemalloc.get_traced_memory()[1]
        file.read(path, "model", None, len)
        loading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (saving < 0.1 * array.nbytes, loading < 1.1 * array.nbytes) == (True, True)
