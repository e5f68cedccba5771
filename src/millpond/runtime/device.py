"""Where the work runs. Like progress, the choice travels with the caller's context; None is the processor."""

from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from millpond.runtime.progress import setting

if TYPE_CHECKING:
    from millpond.cuda.device import Device

_device: ContextVar["Device | None"] = ContextVar("device", default=None)


def current_device() -> "Device | None":
    return _device.get()


def using_device(device: "Device | None") -> AbstractContextManager[None]:
    return setting(_device, device)


def on_current_device(array: Any) -> Any:
    """`array` as it can meet the rows of a regression: itself, or a tensor on the device."""
    device = _device.get()
    return array if device is None else device.put(array)
