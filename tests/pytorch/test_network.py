import numpy as np
import pytest
from variants import FORECASTERS, SERIES, forecaster

import millpond

torch = pytest.importorskip("torch")
LONG = torch.tensor(np.random.default_rng(0).normal(size=(2, 120, 4)))


def module_of(name):
    return millpond.torch.to_module(forecaster(FORECASTERS[name]).fit(SERIES).network_)


@pytest.mark.parametrize("name", ["deep", "nvar"])
def test_the_engine_stands_in_only_where_no_gradient_passes(name):
    module, inputs = module_of(name), LONG.clone().requires_grad_()
    state = module(LONG[:, :3])[1]
    for fast, followed in zip(module(LONG, state), module(inputs, state), strict=True):
        assert followed.requires_grad
        torch.testing.assert_close(fast, followed, rtol=0, atol=1e-12)


def test_function_transforms_see_through_a_frozen_network():
    module = module_of("plain")

    def total(inputs):
        return module(inputs)[0].sum()

    expected = torch.func.grad(total)(LONG).sum()
    torch.testing.assert_close(torch.func.jvp(total, (LONG,), (torch.ones_like(LONG),))[1], expected)
    torch.testing.assert_close(torch.vmap(total)(LONG[:, None]).sum(), total(LONG))
