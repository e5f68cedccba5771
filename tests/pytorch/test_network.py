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


@pytest.mark.parametrize("leak", [1.0, 0.4])
def test_the_fused_loop_has_first_and_second_derivatives(leak):
    reservoir = millpond.Reservoir(5, leak_rate=leak)
    module = millpond.torch.to_module(millpond.ReservoirTransformer(reservoir).fit(SERIES).network_, trainable=True)
    names, weights = zip(*module.named_parameters(), strict=True)

    def run(inputs, state, *weights):
        return torch.func.functional_call(module, dict(zip(names, weights, strict=True)), (inputs, state))

    point = (LONG[:, :4].clone().requires_grad_(), LONG[:, :5, 0].clone().requires_grad_(), *weights)
    assert torch.autograd.gradcheck(run, point, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(run, point, fast_mode=True)
