"""The stored files of every format open and work, and no change to one does harm."""

import importlib
import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import fuzz
import pytest
import uses

import millpond
from millpond.storage import consistency, file, tree

FIXTURES = Path(uses.__file__).parent
LATEST = FIXTURES / f"format{file.VERSION}"
CASES = int(os.environ.get("MILLPOND_FUZZ_CASES", 100))


def parts_of(path):
    """Each class and each `Class.field` that a file holds."""
    return {where for _, _, where in fuzz.places(fuzz.opened(path)[0])}


def arrays_of(path):
    return Counter(array.tobytes() for array in fuzz.opened(path)[1].values())


@pytest.mark.parametrize(
    "path", [path for folder in FIXTURES.glob("format*") for path in uses.stored_in(folder)], ids=lambda path: path.name
)
def test_a_stored_file_opens_whole_and_gives_its_recorded_outputs(path, tmp_path):
    stored, recorded = uses.load(path), json.loads((path.parent / "outputs.json").read_text())[path.name]
    uses.save(stored, tmp_path / path.name)
    if path.parent == LATEST:
        assert parts_of(tmp_path / path.name) >= parts_of(path)
        assert arrays_of(tmp_path / path.name) >= arrays_of(path)
    for found, expected in zip(uses.outputs_of(path.name, stored), recorded, strict=True):
        is_text = isinstance(expected[0], str)
        # The tolerance is wide enough for float32 on any processor.
        assert found == (expected if is_text else pytest.approx(expected, rel=1e-4, abs=1e-4))


def test_every_storable_class_is_in_a_stored_file():
    root = Path(millpond.__path__[0])
    for source in root.rglob("*.py"):
        if re.search("^@(storable|description)", source.read_text(), re.MULTILINE):
            importlib.import_module(".".join(source.relative_to(root.parent).with_suffix("").parts))
    public = {name for name in tree._CLASSES if not name.startswith("_")}
    assert public <= set().union(*map(parts_of, uses.stored_in(LATEST)))
    assert set(consistency.RULES) - public == {"Summary"}


def test_a_mutated_file_is_refused_or_works():
    command = [sys.executable, fuzz.__file__, LATEST, "0", str(CASES)]
    done = subprocess.run(command, capture_output=True, text=True)
    lines = done.stdout.splitlines()
    assert done.returncode == 0, (lines[-1:], done.stderr[:3000])
    assert [line for line in lines if "FAULT" in line] == []
    assert len(lines) == CASES
    assert CASES / 10 < sum(line.endswith("worked") for line in lines) < CASES / 2
