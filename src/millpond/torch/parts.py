"""A network's matrices and activations as modules."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from millpond.analysis.jets import by_differences, jet
from millpond.arrays import Floats, Matrix, VectorFunction
from millpond.kernels.activations import CODES
from millpond.network import Activation

_CURVES: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "sin": torch.sin,
    "tanh": torch.tanh,
}
_DENSE_IS_FASTER = 50  # Up to this many zeros for each stored weight.


def as_numpy(tensor: Tensor) -> Floats:
    return tensor.detach().to("cpu", torch.float64, copy=True).numpy()


class Weights(nn.Module):
    """A matrix. Of a sparse one only the stored entries are parameters, so that it is still sparse after training."""

    rows: Tensor
    columns: Tensor

    def __init__(self, matrix: Matrix, trainable: bool) -> None:
        super().__init__()
        self.shape, self.is_sparse = matrix.shape, sparse.issparse(matrix)
        if self.is_sparse:
            entries = matrix.tocoo(copy=True)
            entries.sum_duplicates()
            self.register_buffer("rows", torch.tensor(entries.row, dtype=torch.int64))
            self.register_buffer("columns", torch.tensor(entries.col, dtype=torch.int64))
            matrix = entries.data
        self.values = nn.Parameter(torch.tensor(np.ascontiguousarray(matrix)), trainable)

    def dense(self) -> Tensor | None:
        """The whole matrix, unless it is so sparse that multiplying by its entries is faster."""
        if not self.is_sparse:
            return self.values
        if self.shape[0] * self.shape[1] > _DENSE_IS_FASTER * len(self.values):
            return None
        return self.values.new_zeros(self.shape).index_put((self.rows, self.columns), self.values)

    def bound(self) -> Callable[[Tensor, Tensor], Tensor]:
        """The function (start, x) -> start + x @ matrix.T on rows, for the weights as they are now."""
        values, dense = self.values, self.dense()
        if dense is None:
            return lambda start, x: start.index_add(1, self.rows, x.index_select(1, self.columns) * values)
        transposed = dense.T
        return lambda start, x: torch.addmm(start, x, transposed)

    def to_matrix(self) -> Matrix:
        if not self.is_sparse:
            return as_numpy(self.values)
        return sparse.csr_array(
            (as_numpy(self.values), (self.rows.cpu().numpy(), self.columns.cpu().numpy())), self.shape
        )


class _NumPyFunction(torch.autograd.Function):
    """The user's function of a NumPy vector, differentiated by central differences."""

    @staticmethod
    def forward(context: Any, x: Tensor, function: VectorFunction) -> Tensor:
        context.function, context.points = function, as_numpy(x)
        return x.new_tensor(by_differences(function, jet(context.points, 0))[0])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        result, size = as_numpy(gradient), gradient.shape[-1]
        for where in np.ndindex(result.shape[:-1]):
            result[where] = (
                by_differences(context.function, np.vstack([context.points[where], np.eye(size)]))[1:] @ result[where]
            )
        return gradient.new_tensor(result), None


class Curve(nn.Module):
    """An activation in any of its three forms."""

    codes: Tensor

    def __init__(self, activation: Activation) -> None:
        super().__init__()
        self.activation, self.names = activation, []
        if isinstance(activation, np.ndarray):
            self.register_buffer("codes", torch.tensor(activation, dtype=torch.int64))
            self.names = [name for name, code in CODES.items() if code in activation]

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(self.activation, str):
            return _CURVES[self.activation](x)
        if callable(self.activation):
            return _NumPyFunction.apply(x, self.activation)
        result = x
        for name in self.names:
            result = torch.where(self.codes == CODES[name], _CURVES[name](x), result)
        return result
