"""Every variant against the naive twin, in open and closed loop, and through a model file."""

import warnings

import cases
import naive
import numpy as np
import pytest
from cases import layer, responses, waves
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from millpond import NVAR, Deep, LeakRates, Patches, ReservoirTransformer, Wide, load
from millpond.drawing.topologies import TOPOLOGIES


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def banded(units, rng):
    return np.eye(units, k=1) + np.eye(units, k=-2)


def half_normal(units, inputs, rng):
    return np.abs(rng.normal(size=(units, inputs)))


NAMES = list(naive.FUNCTIONS)
OWN = sparse.random_array((70, 70), density=0.08, rng=0) * 0.2
ARCHITECTURES = {
    **{f"{units} units": layer(units) for units in (1, 2, 31, 32, 33, 65)},
    **{topology: layer(70, topology=topology) for topology in TOPOLOGIES},
    **{f"{kind} leaks": layer(leak_rate=kind) for kind in ("uniform", "log_uniform", "layered", "constant")},
    **{f"{kind} inputs": layer(70, input_weights=kind) for kind in ("sparse", "sparse_dense_bias")},
    **{f"{slot} {name}": layer(**{slot: name}) for slot in ("activation", "input_activation") for name in NAMES},
    "state sin": layer(state_activation="sin"),
    "mixed": layer(70, activation=NAMES, input_activation=NAMES[::-1], state_activation=["relu", "identity"]),
    "functions": layer(40, activation=np.arctan, input_activation=softmax, state_activation=softmax),
    "function on gathers": layer(70, topology="random", connections=3, activation=np.arctan),
    "drawn by functions": layer(topology=banded, input_weights=half_normal),
    "own sparse": layer(70, weights=OWN, spectral_radius="auto"),
    "own dense": layer(70, weights=OWN.toarray(), leak_rate=np.linspace(0.1, 1, 70)),
    "pca": layer(pca=1),
    "deep": Deep([layer(40), layer(7, state_activation="sin"), layer(70)], leak_rate=[0.9, 0.5, 0.2]),
    "wide": Wide([layer(33), layer(5, activation="relu")]),
    "deep of wide": Deep([Wide([layer(), layer(35)]), layer(), Wide([layer(3), layer()])]),
    "wide of deep": Wide([Deep([layer(), layer(35)]), layer()]),
    "nvar": NVAR(3, 1, spacing=2),
    "nvar beside": Wide([NVAR(2, 2), layer()]),
}
READOUTS = {
    "no skip": {"readout__skip": False},
    "alternate squares": {"readout__squares": "alternate"},
    "appended squares": {"readout__squares": "append"},
    "no intercept": {"readout__intercept": False},
    "increments": {"readout__increments": True},
    "relu output": {"readout__activation": "relu"},
    "function output": {"readout__activation": np.arctan},
    "range": {"normalize": "range"},
    "raw": {"normalize": None},
    "no washout": {"washout": 0},
}
CLOSE = {"rtol": 1e-7, "atol": 1e-7}


def reloaded(model, folder):
    with warnings.catch_warnings(action="ignore"):
        model.save(folder / "model.esn")
    return load(folder / "model.esn", functions={"softmax": softmax})


def check_regressor(model, folder, X=None, y=None):
    X = X or [waves(90), waves(50, seed=1)]
    y = y or [responses(each) for each in X]
    new = waves(30, seed=2)
    predicted = model.fit(X, y).predict(new)
    assert_allclose(predicted, naive.Regressor(model, X, y).predict(new), **CLOSE)
    assert_array_equal(reloaded(model, folder).predict(new), predicted)


def check_forecaster(model, folder, channels=2, covariates=0, parameters=0):
    y, horizon, stride = [waves(91, channels), waves(80, channels, seed=1)], 5, model.stride
    X = [waves(len(each), covariates, seed=3) for each in y] if covariates else None
    trained, tried = ([[1.0, 5.0], [2.0, 3.0]], [1.5, 4.0]) if parameters else (None, None)
    model.fit(y, X, parameters=trained)
    twin, future = naive.Forecaster(model, y, X, trained), waves(horizon, covariates, seed=4)
    whole = X and np.vstack([X[1], future, *[future[-1:]] * (-horizon % stride)])
    one_step, expected = twin.run(y[1], horizon, whole, tried)
    known = {"X_history": X[1], "X_future": future} if X else {}
    forecast = model.forecast(horizon, history=y[1], parameters=tried, **known)
    assert_allclose(forecast, expected, **CLOSE)
    if stride == 1:
        assert_allclose(model.predict(y[1], X and whole[:81], parameters=tried)[10:], one_step[10:], **CLOSE)
    onward = model.forecast(horizon, X_future=X and [future, future])
    assert_allclose(onward[1], twin.run(y[1], horizon, whole, trained and trained[1])[1], **CLOSE)
    again = reloaded(model, folder)
    assert_array_equal(again.forecast(horizon, history=y[1], parameters=tried, **known), forecast)
    assert_array_equal(again.forecast(horizon, X_future=X and [future, future]), onward)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_architecture(name, tmp_path):
    architecture, X = ARCHITECTURES[name], waves(60)
    transformer = ReservoirTransformer(architecture).fit(X)
    expected = naive.Body(architecture, transformer.network_).run((X - X.mean(axis=0)) / X.std(axis=0))
    assert_allclose(transformer.transform(X), expected, rtol=0, atol=1e-12)
    assert_array_equal(reloaded(transformer, tmp_path).transform(X), transformer.transform(X))
    assert_allclose(clone(transformer).set_params(dtype="float32").fit_transform(X), expected, rtol=0, atol=2e-5)
    check_regressor(cases.regressor(architecture), tmp_path)
    check_forecaster(cases.forecaster(architecture), tmp_path)


@pytest.mark.parametrize("name", READOUTS)
def test_readout(name, tmp_path):
    check_regressor(cases.regressor(**READOUTS[name]), tmp_path)
    check_regressor(cases.regressor(feedback=True, **READOUTS[name]), tmp_path)
    check_forecaster(cases.forecaster(**READOUTS[name]), tmp_path)


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "sin"])
def test_an_output_activation_is_fitted_through_its_inverse(name, tmp_path):
    X = [waves(90)]
    check_regressor(cases.regressor(readout__activation=name), tmp_path, X, [0.5 + 0.4 * np.sin(X[0])])
    assert np.isfinite(cases.regressor(readout__activation=name).fit(X[0], X[0] > 0).predict(X[0])).all()


@pytest.mark.parametrize(
    ("options", "data"),
    [
        ({}, {"covariates": 2}),
        *(({"readout__skip": skip}, {"parameters": 2, "covariates": 1}) for skip in (True, "data", "parameters")),
        ({"observed": [0, 2]}, {"channels": 3}),
        ({"observed": [1], "readout__increments": True}, {}),
        ({"stride": 3}, {"covariates": 1}),
        ({"difference": True}, {}),
        ({"difference": [1], "stride": 2}, {}),
        ({"patches": Patches(2, 1)}, {"channels": 6, "parameters": 2}),
        ({"patches": Patches(3, 4, periodic=False, shared=False)}, {"channels": 6}),
        ({"patches": Patches(2, 0, variables=2), "stride": 2}, {"channels": 8}),
        ({"patches": Patches((2, 1), 1, periodic=(True, False), grid=(4, 2), variables=2)}, {"channels": 16}),
        ({"patches": Patches(2, 1, shared=False), "reservoir": ARCHITECTURES["deep"]}, {"channels": 4}),
        ({"patches": Patches(2, 1), "reservoir": ARCHITECTURES["functions"]}, {"channels": 4}),
    ],
)
def test_way_of_forecasting(options, data, tmp_path):
    check_forecaster(cases.forecaster(**options), tmp_path, **data)


ACTIVATIONS = st.sampled_from([*NAMES, NAMES[:3], np.arctan])
LAYERS = st.builds(
    layer,
    st.integers(3, 70),
    topology=st.sampled_from(list(TOPOLOGIES)),
    connections=st.integers(3, 12),  # Fewer can give huge weights and so chaos, which no twin can follow.
    distribution=st.sampled_from(["uniform", "normal", "sign"]),
    input_weights=st.sampled_from(["auto", "dense", "sparse", "sparse_dense_bias"]),
    leak_rate=st.sampled_from([1.0, 0.4, LeakRates("layered", 0.3, 0.9)]),
    activation=st.sampled_from(["tanh", "sigmoid", NAMES[1:4], np.arctan]),
    input_activation=ACTIVATIONS,
    state_activation=ACTIVATIONS,
)


def groups(parts):
    parts = st.lists(parts, min_size=1, max_size=2)
    return st.builds(Deep, parts) | st.builds(Wide, parts)


NESTED = LAYERS | groups(LAYERS | groups(LAYERS))
SHARED_OPTIONS = {
    "reservoir": NESTED | NESTED.map(lambda part: Wide([part, NVAR(2, 1)])),
    "readout__ridge": st.just(1.0),
    "readout__skip": st.booleans(),
    "readout__squares": st.sampled_from([False, "alternate", "append"]),
    "readout__intercept": st.booleans(),
    "readout__increments": st.booleans(),
    "readout__solver": st.sampled_from(["auto", "qr"]),
    "normalize": st.sampled_from(["std", "range"]),
    "random_state": st.integers(0, 99),
}
FRAMINGS = st.fixed_dictionaries(
    {"observed": st.sampled_from([None, [0, 3]]), "difference": st.sampled_from([False, True, [3]])}
) | st.fixed_dictionaries(
    {"patches": st.builds(Patches, st.just(2), st.integers(0, 1), periodic=st.booleans(), shared=st.booleans())}
)
seeded = settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@seeded
@given(st.fixed_dictionaries(SHARED_OPTIONS | {"feedback": st.booleans()}))
def test_regressor_combinations(tmp_path, options):
    check_regressor(cases.regressor(**options), tmp_path)


@seeded
@given(st.fixed_dictionaries(SHARED_OPTIONS | {"stride": st.integers(1, 3)}), FRAMINGS, st.booleans(), st.booleans())
def test_forecaster_combinations(tmp_path, options, framing, covariates, parameters):
    check_forecaster(cases.forecaster(**options, **framing), tmp_path, 4, int(covariates), parameters)
