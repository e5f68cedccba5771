"""What the kernel needs of the GPU, and what stands in for it under the simulator.

There the kernel is plain Python and a pointer is a memoryview, so any access past the end of an array raises.
"""

import math
from typing import Any

from numba import cuda

from millpond.kernels import tiles

SIMULATED = bool(cuda.config.ENABLE_CUDASIM)

if SIMULATED:

    def pointer(array: Any, offset: int) -> Any:
        return array[offset:]

    def load_past_cache(array: Any, index: int) -> Any:
        return array[index]

else:
    from numba.cuda import libdevice
    from numba.cuda.extending import overload

    pointer, load_past_cache = tiles.pointer, cuda.ldcg

    # With these three for single numbers, `kernels.activations` compiles for the GPU as it stands.
    _SCALAR = {"target": "cuda", "strict": False}
    overload(tiles.if_below, **_SCALAR)(lambda x, limit, below, otherwise: tiles.if_below)
    overload(tiles.nearest, **_SCALAR)(lambda x: lambda x: libdevice.rint(x))
    overload(tiles.two_to, **_SCALAR)(lambda whole: lambda whole: math.ldexp(1.0, cuda.int32(whole)))
