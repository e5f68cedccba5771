"""Names for the kinds of array in annotations."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # A two-dimensional NumPy array or a SciPy CSR array.
VectorFunction: TypeAlias = Callable[[Floats], Floats]
