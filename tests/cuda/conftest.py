"""These tests run in the simulator, or on a real GPU with NUMBA_ENABLE_CUDASIM=0."""

import os

import numba
import numpy as np
import pytest


def _as_strict_as_a_gpu(torch):
    class Strict(torch.overrides.TorchFunctionMode):
        """Tensors on the CPU mix with NumPy arrays; those on a GPU do not."""

        def __torch_function__(self, function, types, arguments=(), options=None):
            operands = {"__getitem__": (), "__setitem__": arguments[2:]}.get(function.__name__, arguments)
            assert function.__name__ != "__array__"
            assert not any(isinstance(operand, np.ndarray) for operand in operands)
            return function(*arguments, **options or {})

    return Strict()


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", os.environ.get("NUMBA_ENABLE_CUDASIM", "1"))
    numba.config.reload_config()
    torch = pytest.importorskip("torch")
    pytest.importorskip("numba_cuda")
    from millpond.cuda.device import open_device

    with _as_strict_as_a_gpu(torch):
        yield open_device()
