import copy
import subprocess
import sys

import numpy as np
import pytest
from compiled_c import Compiled, needs_gcc
from variants import CALLABLE, FORECASTERS, REGRESSORS, SERIES, TARGETS, forecaster, regressor, reservoir

import millpond
from millpond import ReservoirTransformer

torch = pytest.importorskip("torch")
to_module = millpond.torch.to_module
BATCH = torch.tensor(SERIES.reshape(2, 45, 4))
ALL_REGRESSORS = REGRESSORS | {"callable": CALLABLE, "large": (reservoir(200), {}, {})}
ALL_FORECASTERS = FORECASTERS | {"stride": (reservoir(), {}, {"stride": 3, "difference": [1], "ensemble": 2})}


def assert_equal(tensor, expected):
    np.testing.assert_allclose(tensor.detach().numpy(), expected, rtol=0, atol=1e-9)


def nudge(module):
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += 0.01 * torch.randn(parameter.shape, generator=generator)
    return module


class Forecasting(torch.nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, history):
        return self.module.forecast(3, history)


def passes_gradcheck(module, inputs):
    names, parameters = zip(*module.named_parameters(), strict=True)

    def outputs(inputs, *values):
        return torch.func.functional_call(module, dict(zip(names, values, strict=True)), (inputs,))[0]

    return torch.autograd.gradcheck(outputs, (inputs.clone().requires_grad_(), *parameters), fast_mode=True)


@pytest.mark.parametrize("name", ALL_REGRESSORS)
def test_a_regressor_equals_the_engine_whole_and_in_chunks(name):
    architecture, readout, options = ALL_REGRESSORS[name]
    model = regressor((architecture, readout | {"ridge": 1e-6}, options)).fit(SERIES, TARGETS)
    module, expected = to_module(model, trainable=True), model.predict(BATCH.numpy())
    assert_equal(module(BATCH)[0], expected)
    head, state = module(BATCH[:, :2])
    assert_equal(torch.cat([head, module(BATCH[:, 2:], state.detach())[0]], 1), expected)
    assert name != "starter" or model.model_.members[0].starter_steps > 2


@pytest.mark.parametrize("name", ALL_FORECASTERS)
def test_a_forecaster_equals_the_engine_in_open_and_closed_loop(name):
    model = forecaster(ALL_FORECASTERS[name]).fit(SERIES)
    module, expected = to_module(model), model.forecast(9, history=BATCH.numpy())
    head, state = module(BATCH[:, :30])
    forecast, state = module.forecast(6, BATCH[:, 30:], state)
    assert_equal(forecast, expected[:, :6])
    if name != "stride":
        assert_equal(head, model.predict(BATCH[:, :30].numpy()))
        assert_equal(module.forecast(3, forecast[:, -1:], state)[0], expected[:, 6:])


def test_covariates_and_parameters():
    X, rates = TARGETS.reshape(2, 45, 2), torch.tensor([1.0, 2.0], requires_grad=True)
    model = forecaster(FORECASTERS["plain"]).fit(BATCH.numpy(), X, parameters=[1, 2])
    module, history, known = to_module(model), BATCH[:, :40], {"X_history": X[:, :40], "X_future": X[:, 40:]}
    forecast = module.forecast(5, history, parameters=rates, **known)[0]
    assert_equal(forecast, model.forecast(5, history=history.numpy(), parameters=[1, 2], **known))
    assert torch.autograd.grad(forecast.sum(), rates)[0].all()
    assert_equal(
        module(history, X=X[:, 1:41], parameters=1)[0], model.predict(history.numpy(), X[:, :41], parameters=1)
    )
    with pytest.raises(ValueError, match="2 covariate"):
        module(history, parameters=1)


@pytest.mark.parametrize("name", ["deep", "mixed", "nvar", "feedback", "callable", "large"])
def test_gradcheck(name):
    model = regressor(ALL_REGRESSORS[name]).fit(SERIES, TARGETS)
    assert passes_gradcheck(to_module(model, trainable=True), BATCH[:, :4])


@pytest.mark.parametrize("name", ["plain", "partial", "independent"])
def test_gradcheck_through_a_closed_loop(name):
    module = to_module(forecaster(FORECASTERS[name]).fit(SERIES), trainable=True)
    assert passes_gradcheck(Forecasting(module), BATCH[:, :3])


def test_only_the_readout_is_open_by_default_and_the_model_is_never_touched():
    model = regressor(REGRESSORS["deep"]).fit(SERIES, TARGETS)
    before, module = model.predict(SERIES), nudge(to_module(model))
    assert [name for name, each in module.named_parameters() if each.requires_grad] == [
        "members.0.readout.weight",
        "members.0.readout.bias",
    ]
    np.testing.assert_array_equal(model.predict(SERIES), before)


@pytest.mark.parametrize("name", ["scattered", "starter", "feedback", "ensemble"])
def test_trained_weights_go_back_into_a_model_and_its_file(name, tmp_path):
    module = nudge(to_module(regressor(REGRESSORS[name]).fit(SERIES, TARGETS), trainable=True))
    module.fit_readout(BATCH, torch.tensor(TARGETS).view(2, 45, 2), ridge=1e-3)
    module.to_model().save(tmp_path / "model.esn")
    model = millpond.load(tmp_path / "model.esn")
    assert_equal(module(BATCH)[0], model.predict(BATCH.numpy()))
    assert model.ridge_ == 1e-3


@needs_gcc
def test_trained_weights_are_exported_to_c(tmp_path):
    module = nudge(to_module(regressor(REGRESSORS["deep"]).fit(SERIES, TARGETS), trainable=True))
    assert_equal(module(SERIES[None])[0][0], Compiled(module.to_model(), tmp_path).steps(SERIES, 2)[1])


def test_the_fitted_readout_is_the_ridge_solution_for_the_changed_reservoir():
    module = nudge(to_module(regressor(REGRESSORS["plain"], normalize=None).fit(SERIES, TARGETS), trainable=True))
    model = module.fit_readout(SERIES, TARGETS, washout=20).to_model()
    features = to_module(model.network_)(SERIES[None])[0][0, 20:].numpy()
    centred = features - features.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred + 0.1 * np.eye(13), centred.T @ TARGETS[20:])
    np.testing.assert_allclose(model.coef_, expected.T, atol=1e-10)


def test_a_changed_forecaster_needs_a_history_to_go_on_from():
    model = forecaster(FORECASTERS["shared"]).fit(SERIES)
    module = to_module(model, trainable=True).fit_readout(SERIES)
    np.testing.assert_allclose(module.to_model().forecast(5), model.forecast(5), atol=1e-12)
    with pytest.raises(ValueError, match="needs history"):
        nudge(module).to_model()
    assert_equal(module.forecast(5, SERIES[None])[0][0], module.to_model(SERIES).forecast(5))


def test_a_transformer_inside_a_single_precision_network():
    model = ReservoirTransformer(reservoir()).fit(SERIES)
    module, before = nudge(to_module(model)), torch.nn.Linear(3, 4)
    assert_equal(module(BATCH)[0], module.to_model().transform(BATCH.numpy()))
    twin = copy.deepcopy(module).float()
    twin.load_state_dict(module.state_dict())
    for each in (module, twin):
        states = each(before(torch.ones(2, 5, 3)))[0]
        assert states.dtype == torch.float32
        assert torch.autograd.grad(states.sum(), before.weight)[0].all()


def test_bad_input_is_named():
    module = to_module(regressor(REGRESSORS["plain"]).fit(SERIES, TARGETS))
    with pytest.raises(ValueError, match=r"inputs\[None\]"):
        module(BATCH[0])
    with pytest.raises(ValueError, match="this batch needs"):
        module(BATCH, module(BATCH[:1])[1])
    with pytest.raises(ValueError, match="not fitted"):
        to_module(millpond.ESNRegressor())


def test_the_core_never_imports_torch():
    code = "import sys, millpond as m; m.ESNForecaster, m.ESNRegressor, m.analysis; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_cold_forecaster_is_tamed_as_predict_is():
    series = millpond.datasets.lorenz(1200)
    units = millpond.Reservoir(60, spectral_radius=0.1, input_scaling=0.1, leak_rate=1.0)
    model = millpond.ESNForecaster(units, readout=millpond.Readout(1e-18), washout=50, observed=[0, 2]).fit(series)
    module, batch = to_module(model), torch.tensor(series[:160]).view(2, 80, 3)
    first, state = module(batch[:, :1])
    assert (first[..., 0] == batch[:, :1, 0]).all()
    outputs = torch.cat([first, module(batch[:, 1:], state)[0]], 1)
    assert np.allclose(outputs.detach(), model.predict(batch.numpy()), atol=1e-4)
