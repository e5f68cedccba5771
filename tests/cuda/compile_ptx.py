"""Compiles and links the kernels for an H100 as a launch would, and prints their PTX.

It needs no GPU, and cannot share a process with the simulator.
"""

from types import SimpleNamespace
from unittest import mock

from numba.cuda import types
from numba.cuda.dispatcher import _Kernel

from millpond.cuda import loop

H100 = SimpleNamespace(compute_capability=(9, 0))


def ptx(kernel, precision):
    longs, doubles, own = types.int64[::1], types.float64[::1], precision[::1]
    groups = [longs, longs, types.int32[::1], own, doubles], [doubles] * 5, [longs, own, doubles], [types.int64] * 10
    with (
        mock.patch("numba.cuda.dispatcher.get_current_device", return_value=H100),
        mock.patch("numba.cuda.codegen.devices.get_context", return_value=SimpleNamespace(device=H100)),
    ):
        compiled = _Kernel(kernel.py_func, (*map(types.Tuple, groups), *[types.int64] * 3), **kernel.targetoptions)
        assert compiled.cooperative == (kernel is loop.TOGETHER)
        assert compiled.library.get_cubin(H100.compute_capability).code
        return compiled.inspect_asm(H100.compute_capability)


if __name__ == "__main__":
    print(ptx(loop.APART, types.float64), ptx(loop.TOGETHER, types.float32), sep="\0")
