"""The BLAS and LAPACK routines of the hot path, called so that they release the GIL, which SciPy's wrappers keep.

Matrices are float64 with contiguous columns.
"""

import ctypes
import functools
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from millpond.arrays import Floats
from millpond.runtime.threads import interruptible

_PANEL = 32


@functools.cache
def _routine(library: str, name: str) -> Any:
    return ctypes.CFUNCTYPE(None)(get_cython_function_address(f"scipy.linalg.cython_{library}", name))


@interruptible
def _call(library: str, name: str, *arguments: Any) -> None:
    """Pass everything by reference, each matrix followed by its leading dimension."""
    references: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            assert argument.dtype == np.float64
            assert argument.ndim == 1 or argument.strides[0] == 8 or len(argument) == 1
            references.append(ctypes.c_void_p(argument.ctypes.data))
            if argument.ndim == 2:
                references.append(ctypes.byref(ctypes.c_int(max(argument.strides[1] // 8, len(argument)))))
        elif isinstance(argument, bytes | ctypes.Array):
            references.append(argument)
        else:
            references.append(
                ctypes.byref((ctypes.c_double if isinstance(argument, float) else ctypes.c_int)(argument))
            )
    _routine(library, name)(*references)


def add_gram(gram: Floats, rows: Floats) -> None:
    """Add rowsᵀ rows to the lower triangle of `gram`; `rows` has contiguous rows."""
    _call("blas", "dsyrk", b"L", b"N", len(gram), len(rows), 1.0, rows.T, 1.0, gram)


def cholesky_solve(system: Floats, targets: Floats) -> bool:
    """Replace `targets` by the solution and the lower triangle by its factor; false if it is not positive definite."""
    failed = (ctypes.c_int * 1)()
    _call("lapack", "dposv", b"L", len(system), targets.shape[1], system, targets, failed)
    return not failed[0]


def fold_rows(triangle: Floats, projected: Floats, rows: Floats, targets: Floats, *, triangular: bool = False) -> None:
    """Replace R and QᵀY by those of [R; rows] and [QᵀY; targets].

    `rows` is destroyed, and `targets` becomes the part that the features cannot explain.
    """
    count, size, outputs = len(rows), len(triangle), targets.shape[1]
    panel, trapezoid = min(_PANEL if size > 300 else _PANEL // 2, size), count if triangular else 0
    reflectors, work = np.empty((panel, size), order="F"), np.empty(panel * max(size, outputs))
    _call("lapack", "dtpqrt", count, size, trapezoid, panel, triangle, rows, reflectors, work, 0)
    _call(
        "lapack",
        "dtpmqrt",
        b"L",
        b"T",
        count,
        outputs,
        size,
        trapezoid,
        panel,
        rows,
        reflectors,
        projected,
        targets,
        work,
        0,
    )
