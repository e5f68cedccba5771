"""Runs the README, the manual and the examples as a reader would."""

import contextlib
import os
import re
import runpy
import sys
import textwrap
from pathlib import Path

import pytest

import millpond

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python\b[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if "```python" in page.read_text("utf-8")
]


def name_of(path):
    return path.relative_to(ROOT).as_posix()


@contextlib.contextmanager
def skipping_absent_extras():
    try:
        yield
    except ModuleNotFoundError as error:
        if os.environ.get("CI") or (error.name or "millpond").startswith("millpond"):
            raise
        pytest.skip(f"needs {error.name}")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_blocks_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == len(re.findall(r"^\W*```python", text, re.MULTILINE)), "A block is not closed."
    with skipping_absent_extras():
        for block in blocks:
            lines_before = "\n" * text.count("\n", 0, block.start(2))  # Tracebacks then point into the page.
            exec(compile(lines_before + textwrap.dedent(block[2]), page, "exec"), namespace)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=name_of)
def test_an_example_runs(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script)])
    with skipping_absent_extras():
        runpy.run_path(str(script), run_name="__main__")


def test_the_api_page_lists_every_public_name():
    listed = re.findall(r"^::: millpond\.(\w+)", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert set(dir(millpond)) <= set(listed)
