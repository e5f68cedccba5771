"""What the core asks of the GPU: runs, and the cubic part of training, which goes through torch."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from millpond.arrays import Floats
from millpond.cuda.gpu import Gpu
from millpond.cuda.runner import run
from millpond.errors import TooLargeError
from millpond.runtime.device import using_device
from millpond.training.gram import Gram


class DeviceGram(Gram):
    """The matrix stays on the device, from the first block to the solution."""

    def __init__(self, gpu: Gpu, size: int, offset: Floats) -> None:
        self.gpu, self.size, self.offset = gpu, size, offset
        self.matrix: Any = gpu.empty((size + len(offset),) * 2).zero_()

    def add(self, block: Any) -> None:
        self.matrix.addmm_(block.T, block)

    def on_host(self) -> Gram:
        copy = Gram(self.size, self.offset)
        copy.matrix[:] = self.gpu.get(self.matrix)
        return copy

    def _solution(self, ridge: float, first: int) -> tuple[Floats, Floats, Floats] | None:
        system, moments = self.matrix[: self.size, : self.size].clone(), self.matrix[: self.size, self.size :]
        system.diagonal()[first:] += ridge
        lower, failed = torch.linalg.cholesky_ex(system)
        get = self.gpu.get
        return (
            None if failed else (get(torch.cholesky_solve(moments, lower)), get(moments), get(self.matrix.diagonal()))
        )


class Device(Gpu):
    run = run

    @contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            with using_device(self):
                yield
        except torch.OutOfMemoryError as error:
            raise TooLargeError('The GPU has too little free memory. Use fewer units, or device="cpu".') from error

    def gram(self, size: int, offset: Floats) -> Gram:
        return DeviceGram(self, size, offset)

    def fold_rows(self, triangle: Floats, projected: Floats, rows: Any, targets: Floats) -> Floats:
        """Replace R and QᵀY by those of [R; rows] and [QᵀY; targets]; return each output's new sum of squares."""
        size = len(triangle)
        stack = self.empty((size + targets.shape[1], size + len(rows))).T  # By columns, as the factorisation works.
        stack[:size, :size], stack[:size, size:] = self.put(triangle), self.put(projected)
        stack[size:, :size], stack[size:, size:] = self.put(rows), self.put(targets)
        factor = torch.geqrf(stack)[0][: stack.shape[1]]
        triangle.T[:], projected[:] = self.get(factor[:size, :size].T.tril()), self.get(factor[:size, size:])
        return self.get(factor[size:, size:].triu().square().sum(dim=0))

    def svd(self, matrix: Floats) -> Any:
        # The default Jacobi driver loses the small singular values, on which the smallest ridges depend.
        driver = "gesvd" if self.place.type == "cuda" else None
        try:
            return tuple(map(self.get, torch.linalg.svd(self.put(matrix), driver=driver)))
        except torch.linalg.LinAlgError as error:
            raise np.linalg.LinAlgError(str(error)) from error


open_device = functools.cache(Device)
