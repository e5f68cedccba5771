"""A stream gives what `predict` and `forecast` give, however the rows arrive."""

import copy
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cases
import numpy as np
import pandas as pd
import pytest
from cases import layer, responses, waves
from numpy.testing import assert_allclose, assert_array_equal

from millpond import NVAR, Deep, DivergenceError, ESNForecaster, Patches, Readout, Reservoir, Wide, datasets, load

X, Y = waves(), responses(waves())
FIELD, KNOWN = waves(200, 8), waves(220, 1, seed=3)


def softsign(x):
    return x / (1 + np.abs(x))


REGRESSORS = {
    "plain": {},
    "deep": {"reservoir": Deep([layer(40), layer(7, topology="random", connections=3)])},
    "nvar": {"reservoir": Wide([NVAR(3), layer(activation=["tanh", "sin"])]), "readout__squares": "append"},
    "function": {"reservoir": layer(activation=softsign), "readout__activation": np.positive, "ensemble": 2},
    "feedback": {"feedback": True, "ensemble": 3},
    "increments": {"readout__increments": True},
    "starter": {"reservoir": layer(60, leak_rate=0.3), "soft_start": True, "readout__ridge": 1e-8, "washout": 30},
    "float32": {"dtype": "float32"},
}
FORECASTERS = {
    "plain": ({}, X),
    "one channel": ({}, X[:, 0]),
    "differences": ({"difference": [1], "ensemble": 2}, X),
    "observed": ({"observed": [1]}, X),
    "patches": ({"patches": Patches(2, 1)}, FIELD),
    "grid": ({"patches": Patches((1, 2), 0, shared=False)}, FIELD.reshape(-1, 2, 4)),
}


def stepped(stream, rows):
    return np.array([stream.step(row) for row in rows])


@pytest.fixture(scope="module")
def model():
    return cases.regressor(feedback=True).fit(X, Y)


@pytest.mark.parametrize("name", REGRESSORS)
def test_steps_and_blocks_equal_predict(name):
    model = cases.regressor(**REGRESSORS[name]).fit(X, Y)
    assert name != "starter" or model.metadata()["starter_steps"] > 1
    stream, expected = model.stream(), model.predict(X)
    outputs = np.concatenate([stream.step(X[:1]), stepped(stream, X[1:50]), stream.step(X[50:])])
    assert outputs.dtype == expected.dtype
    assert_allclose(outputs, expected, atol=1e-10)
    assert_array_equal(stepped(stream.reset(), X), outputs)


@pytest.mark.parametrize("name", FORECASTERS)
def test_a_forecasters_stream_equals_predict_and_forecast(name):
    options, series = FORECASTERS[name]
    model = cases.forecaster(**options).fit(series[:150])
    stream = model.stream()
    assert_allclose(stream.forecast(9), model.forecast(9), atol=1e-10)
    assert_allclose(stepped(stream, series[150:170]), model.predict(series)[150:170], atol=1e-10)
    state = stream.state
    assert_allclose(stream.forecast(9), model.forecast(9, history=series[:170]), atol=1e-10)
    assert_array_equal(stream.state, state)
    assert_allclose(stream.reset().step(series), model.predict(series), atol=1e-10)


def test_covariates_and_parameters(tmp_path):
    model = cases.forecaster().fit([X[:100], X[100:]], [KNOWN[:100], KNOWN[100:200]], parameters=[1.0, 2.0])
    with pytest.raises(ValueError, match="parameters"):
        model.stream()
    stream = model.stream(parameters=1.5)
    outputs = [stream.step(row, known) for row, known in zip(X[:30], KNOWN[1:], strict=False)]
    outputs += [*stream.step(X[30:60], KNOWN[31:61])]
    assert_allclose(outputs, model.predict(X[:60], KNOWN[:61], parameters=1.5), atol=1e-12)
    stream.save(tmp_path / "s")
    expected = model.forecast(5, history=X[:60], X_history=KNOWN[:60], X_future=KNOWN[60:65], parameters=1.5)
    assert_allclose(load(tmp_path / "s").forecast(5, X_future=KNOWN[60:65]), expected, atol=1e-12)
    with pytest.raises(ValueError, match="3 features"):
        stream.step(np.ones(3))
    with pytest.raises(ValueError, match="needs X"):
        stream.step(X[0])


def test_a_stream_with_covariates_goes_on_from_training():
    model = cases.forecaster().fit(X, KNOWN[:200])
    future = KNOWN[200:205]
    assert_allclose(model.stream(X_next=future[0]).forecast(5, X_future=future), model.forecast(5, X_future=future))


def test_a_stride_is_one_step():
    model = cases.forecaster(stride=3, difference=True).fit(X[:150])
    stream = model.stream()
    assert_allclose(stream.step(X[150:156])[3:], model.forecast(3, history=X[:156]), atol=1e-10)
    assert_allclose(stream.forecast(7), model.forecast(7, history=X[:156]), atol=1e-10)
    with pytest.raises(ValueError, match="3 rows"):
        stream.step(X[:4])


def test_unobserved_channels_may_be_missing():
    model = cases.forecaster(observed=[1]).fit(X)
    expected = model.stream().step(X[0])
    for sample in (np.array([np.nan, X[0, 1]]), X[0, 1], [X[0, 1]]):
        assert_array_equal(model.stream().step(sample), expected)


def test_a_sample_may_come_in_any_form():
    model = cases.regressor().fit(pd.DataFrame(X, columns=["a", "b"]), Y)
    expected, wide = model.stream().step(np.array([1.0, 2.0])), np.array([[1.0, 9.0], [2.0, 9.0]])
    named = {"b": 2, "a": 1}
    packed = np.array([(0, 1.0), (0, 2.0)], dtype="i1,f8")
    odd = np.array([2.0, 1.0])[::-1], np.array([1, 2], ">f8"), packed["f1"]
    for sample in ([1, 2], (1.0, 2.0), np.array([1, 2]), np.float32([1, 2]), wide[:, 0], named, pd.Series(named), *odd):
        assert_array_equal(model.stream().step(sample), expected)
    frame = pd.DataFrame(X[:5, ::-1], columns=["b", "a"], index=list("vwxyz"))
    pd.testing.assert_frame_equal(model.stream().step(frame), model.predict(frame))


def test_one_channel_steps_from_number_to_number():
    model = cases.regressor().fit(X[:, 0], Y[:, 0])
    assert_allclose(stepped(model.stream(), X[:, 0].tolist()), model.predict(X[:, 0]), atol=1e-12)
    assert_allclose(model.stream().step(X[:, 0]), model.predict(X[:, 0]), atol=1e-12)


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (np.array([1.0, np.nan]), "NaN"),
        ([np.inf, 0.0], "infinity"),
        (np.ones(3), "3 features"),
        (np.ones(4), "4 features"),
        (1.0, "1 features"),
        (np.zeros(0), "empty"),
        (["a", "b"], "numbers"),
        (np.array([1j, 0]), "Complex"),
        (np.ma.array([1.0, 2.0], mask=[0, 1]), "NaN"),
        (np.vstack([X[:5], [np.nan, 0]]), "row 5"),
        ([X[:3], X[:3]], "one sequence"),
        (np.array([1e12, 0.0]), "diverged"),
        (np.vstack([X[:5], [1e12, 0]]), "diverged"),
    ],
)
def test_a_bad_sample_is_refused_and_changes_nothing(model, sample, message):
    stream = model.stream()
    stream.step(X[:20])
    with pytest.raises(ValueError, match=message):
        stream.step(sample)
    assert_allclose(stream.step(X[20]), model.predict(X)[20], atol=1e-12)


def test_a_failing_activation_changes_nothing():
    def flaky(x):
        return 1 / 0 if broken else np.tanh(x)

    broken = False
    model = cases.regressor(Deep([layer(), layer(activation=flaky)])).fit(X, Y)
    stream, broken = model.stream(), True
    with pytest.raises(ZeroDivisionError):
        stream.step(X[9])
    broken = False
    assert_allclose(stream.step(X[:3]), model.predict(X[:3]), atol=1e-12)


@pytest.mark.parametrize("way", ["file", "pickle", "deepcopy", "state"])
def test_a_stream_resumes_exactly(way, tmp_path):
    model = cases.regressor(**REGRESSORS["starter"]).fit(X, Y)
    stream = model.stream()
    stream.step(X[0])
    stream.save(tmp_path / "s")
    other = model.stream()
    other.state = stream.state
    others = {"file": load(tmp_path / "s"), "pickle": pickle.loads(pickle.dumps(stream)), "state": other}
    other = others.get(way) or copy.deepcopy(stream)
    assert_array_equal(other.step(X[1:]), stream.step(X[1:]))


def test_the_units_can_be_read_and_set():
    model = cases.regressor(normalize=None).fit(X, Y)
    stream, block, units = model.stream(), model.network_.blocks[0], np.linspace(-1, 1, 20)
    stream.units = units
    stream.step(X[0])
    assert_allclose(
        stream.units, 0.2 * units + 0.8 * np.tanh(block.drive @ X[0] + block.recurrent @ units + block.bias)
    )
    with pytest.raises(ValueError, match="20 values"):
        stream.units = np.zeros(19)
    with pytest.raises(ValueError, match="NaN"):
        stream.state = stream.state * np.nan


def test_true_outputs_can_be_fed_back(model):
    stream = model.stream()
    for row, truth in zip(X[:20], Y, strict=False):
        stream.step(row)
        stream.feed_back(truth)
    expected = model.predict(X[20:30], history=X[:20], y_history=Y[:20])
    assert_allclose(stream.forecast(X_future=X[20:30]), expected, atol=1e-12)
    assert stream.steps == 20


def test_a_regressor_of_its_own_next_input_forecasts():
    stream = cases.regressor().fit(X[:-1], X[1:]).stream()
    with pytest.raises(ValueError, match="read nothing"):
        stream.forecast(3)
    rows = [stream.step(X)[-1]]
    forecast = stream.forecast(6)
    for _ in range(5):
        rows.append(stream.step(rows[-1]))
    assert_array_equal(forecast, rows)
    stream = cases.regressor().fit(X[:-1], 3 * X[:-1]).stream()
    stream.step(X)
    with pytest.raises(DivergenceError):
        stream.forecast(100)


def test_a_stream_outlives_a_refit_and_can_go_on_from_training():
    model = cases.regressor(feedback=True).fit(X[:150], Y[:150])
    stream, expected = model.stream(continuing=True), model.predict(X[150:], history=X[:150], y_history=Y[:150])
    model.fit(Y, X)
    assert_allclose(stream.step(X[150:]), expected, atol=1e-10)


def test_threads_share_a_model(model):
    series = [waves(500, seed=seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda rows: stepped(model.stream(), rows), series))
    assert_allclose(outputs, model.predict(series), atol=1e-10)


def test_a_step_allocates_only_its_result(model):
    step, row = model.stream().step, X[0]
    step(row)
    tracemalloc.start()
    result = step(row)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak == kept <= result.__sizeof__()
    assert result.flags.owndata
    assert sys.getrefcount(result) <= 2


@pytest.mark.parametrize("options", [{}, {"observed": [0, 2], "difference": [0], "ensemble": 2}])
def test_a_cold_forecaster_stream_is_tamed_as_predict_is(options):
    series, reservoir = datasets.lorenz(1200), Reservoir(60, spectral_radius=0.1, input_scaling=0.1, leak_rate=1.0)
    model = ESNForecaster(reservoir, readout=Readout(1e-18), washout=50, **options).fit(series)
    stream, wanted = model.stream().reset(), model.predict(series[:80])
    first = stream.step(series[0])
    assert first[0] == series[0, 0]
    with pytest.raises(ValueError, match="too few"):
        stream.forecast(1)
    assert_allclose([first, *map(stream.copy().step, series[1:80])], wanted, atol=1e-5)
    assert_allclose(stream.step(series[1:80]), wanted[1:], atol=1e-5)
