"""Exported models compiled by gcc, with every warning an error, and called through ctypes."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

from millpond import export_c

FLAGS = "-std=c99 -O1 -Wall -Wextra -Werror -pedantic -Wshadow -Wconversion -Wdouble-promotion".split()  # noqa: SIM905
needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")


def gcc(*arguments):
    done = subprocess.run(["gcc", *FLAGS, *map(str, arguments), "-lm"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


class Compiled:
    """`compiled.step(...)` calls the C function of that name on one state. `main` runs the test vectors."""

    def __init__(self, model, folder, file="net.c", **options):
        self.export = export_c(model, folder / file, **options)
        self.dtype = np.float32 if options.get("precision") == "float" else np.float64
        gcc("-shared", "-fPIC", self.export.source, self.export.test, "-o", folder / "net.so")
        self.library, self.state = ctypes.CDLL(str(folder / "net.so")), np.zeros(2**17)

    def main(self):
        return self.library.main()

    def texts(self, key, count):
        return [text.decode() for text in (ctypes.c_char_p * count).in_dll(self.library, f"{self.export.name}_{key}")]

    def call(self, function, *arguments):
        arrays = [np.ascontiguousarray(each, self.dtype) if np.ndim(each) else each for each in arguments]
        passed = [each.ctypes if np.ndim(each) else each if each is None else ctypes.c_long(each) for each in arrays]
        return getattr(self.library, f"{self.export.name}_{function}")(self.state.ctypes, *passed)

    def steps(self, rows, width):
        """What `step` returns and writes for each row, from a cold start."""
        self.call("reset")
        out = np.zeros((len(rows), width), self.dtype)
        return [self.call("step", *pair) for pair in zip(rows, out, strict=True)], out

    def forecast(self, horizon, channels, covariates=None, parameters=None):
        out = np.zeros((horizon, channels), self.dtype)
        assert self.call("forecast", horizon, out, covariates, parameters) == 0
        return out
