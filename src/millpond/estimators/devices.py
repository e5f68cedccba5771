"""The estimators' `device` option."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from millpond.descriptions.options import check_among
from millpond.extras import require

Method = TypeVar("Method", bound=Callable[..., Any])


def on_its_device(method: Method) -> Method:
    """Run a method on the estimator's device."""

    @functools.wraps(method)
    def placed(self: Any, *arguments: Any, **options: Any) -> Any:
        if self.device == "cpu":
            return method(self, *arguments, **options)
        check_among("device", self.device, ("cpu", "cuda"))
        for module in ("torch", "numba_cuda"):
            require(module, "cuda")
        from millpond.cuda.device import open_device

        with open_device().in_use():
            return method(self, *arguments, **options)

    return cast(Method, placed)
