"""The GPU itself: its memory, its size, and launching on it. Under the simulator, torch's CPU device stands in."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numba import cuda

from millpond.cuda.loop import MOST_THREADS
from millpond.cuda.primitives import SIMULATED

_LEAST_THREADS = 128
_BLOCK_SHARE = 10  # A block of rows takes this part of the memory; factorising it makes several copies.
_MOST_BLOCK_VALUES = 2**30  # cuSOLVER counts in 32 bits.
_launching = threading.Lock()


def _require_gpu() -> None:
    if torch.version.cuda is None:
        cause = f"torch {torch.__version__} was built without CUDA; install a CUDA build of it"
    elif not torch.cuda.is_available():
        cause = "torch finds none; check the driver with nvidia-smi, and CUDA_VISIBLE_DEVICES"
    elif not cuda.is_available():
        cause = f"numba-cuda cannot use it: {cuda.cuda_error() or 'the NVVM compiler library is missing'}"
    else:
        return
    raise RuntimeError(f'device="cuda" needs an NVIDIA GPU, and {cause}. Or use set_params(device="cpu").')


@contextmanager
def _switching_eagerly() -> Iterator[None]:
    """The simulator polls its threads, and would wait out one of Python's time slices at every barrier."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


class Gpu:
    """The first visible GPU."""

    def __init__(self) -> None:
        if SIMULATED:  # It starts a Python thread for each of a block's.
            self.place, self.multiprocessors, memory, self.thread_range = torch.device("cpu"), 1, 2**30, (1, 1)
        else:
            _require_gpu()
            self.place, found = torch.device("cuda", 0), torch.cuda.get_device_properties(0)
            self.multiprocessors, memory = found.multi_processor_count, found.total_memory
            self.thread_range = (_LEAST_THREADS, MOST_THREADS)
        self.block_values = min(memory // 8 // _BLOCK_SHARE, _MOST_BLOCK_VALUES)

    def put(self, array: Any) -> Any:
        """A copy on the device, unless it is there already."""
        if isinstance(array, torch.Tensor):
            return array
        if min(array.strides, default=0) < 0 or not array.flags.writeable:  # Torch takes neither.
            array = np.array(array)
        return torch.from_numpy(array).to(self.place, copy=True)

    def get(self, tensor: torch.Tensor) -> Any:
        return tensor.to("cpu", copy=True).numpy()

    def empty(self, shape: tuple[int, ...], dtype: torch.dtype = torch.float64) -> Any:
        return torch.empty(shape, dtype=dtype, device=self.place)

    def threads(self, wanted: int) -> int:
        """The size of a block, which is a power of two."""
        return int(np.clip(1 << (wanted - 1).bit_length(), *self.thread_range))

    def resident_blocks(self, threads: int) -> int:
        """How many blocks are sure to run at once. The kernels' limit on registers makes it so."""
        return 1 if SIMULATED else self.multiprocessors * (MOST_THREADS // threads)

    def launch(self, kernel: Any, blocks: int, threads: int, tensors: Any, *numbers: Any) -> None:
        """Run a kernel on groups of contiguous tensors, which it sees flat, and wait for it."""
        with _launching, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*GPU under-utilization")
            flat = [[(each if each.numel() else each.new_zeros(1)).view(-1) for each in group] for group in tensors]
            configured = kernel[blocks, threads, 0, 8 * threads]
            if SIMULATED:
                with _switching_eagerly():
                    configured(*(tuple(each.numpy().data for each in group) for group in flat), *numbers)
                return
            # Torch and Numba may be on different streams. A launch is long, so waiting on both sides costs little.
            # Numba adopts the context that torch has made current.
            with torch.cuda.device(0):
                torch.cuda.synchronize()
                configured(*(tuple(map(cuda.as_cuda_array, group)) for group in flat), *numbers)
                cuda.synchronize()
