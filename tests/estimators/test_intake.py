"""Plain samples, which are learnt in place, give what blocks give; and a refused one changes nothing."""

import copy
import math
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import cases
import numpy as np
import pandas as pd
import pytest
from cases import layer, responses, waves
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from millpond import NVAR, Deep, DivergenceError, ESNRegressor, OnlineReadout, Patches, Readout, Reservoir, load

X, Y, KNOWN = waves(400), responses(waves(400)), waves(420, 1, seed=3)
RLS, FORGETTING = OnlineReadout(1e-2), OnlineReadout(1e-2, forgetting=0.98)
LMS, FORCE = OnlineReadout(rule="lms"), OnlineReadout(1.0, force=True)
ONLINE = [RLS, FORGETTING, LMS, FORCE]
READOUTS = [*ONLINE, Readout(1e-2)]


def started(readout, *arguments, **options):
    return cases.regressor(*arguments, readout=copy.copy(readout), **options).partial_fit(X[:300], Y[:300])


@pytest.mark.parametrize("readout", ONLINE)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ensemble": 2, "washout": 320, "readout__intercept": False},
        {"feedback": True, "readout__increments": True, "reservoir": Deep([layer(40), layer(activation=np.tanh)])},
        {"readout__activation": "tanh"},
        {"noise": 0.1},
    ],
)
def test_a_regressor_learns_samples_as_it_learns_a_block(readout, options):
    block, samples = started(readout, **options), started(readout, **options)
    weights = np.linspace(0, 2, 40)
    outputs = [samples.learn(*row) for row in zip(X[300:], Y[300:], weights, strict=False)]
    assert_allclose(outputs, block.learn(X[300:340], Y[300:340], weights), atol=1e-9)
    assert_allclose(samples.learn(X[340:], Y[340:]), block.learn(X[340:], Y[340:]), atol=1e-9)
    assert samples.metadata() == block.metadata()


@pytest.mark.parametrize("readout", READOUTS)
@pytest.mark.parametrize("options", [{}, {"difference": [1], "observed": [1], "ensemble": 2}])
def test_a_forecaster_learns_samples_as_it_learns_a_block(readout, options):
    series = X * np.linspace(1, 2, 400)[:, None]
    block, samples = (cases.forecaster(readout=readout, **options) for _ in range(2))
    for model in (block, samples):
        model.partial_fit([series[:50], series[:300]], [KNOWN[:50], KNOWN[:300]], parameters=[1.0, 2.0])
    block.partial_fit(series[300:], KNOWN[300:400])
    for row in range(300, 400):
        samples.partial_fit(series[row], KNOWN[row])
    assert_array_equal(samples.model_.bounds, block.model_.bounds)
    assert_allclose(samples.forecast(5, X_future=KNOWN[400:405]), block.forecast(5, X_future=KNOWN[400:405]), atol=1e-8)


@pytest.mark.parametrize("reservoir", [layer(), NVAR(), layer(activation="relu")])
def test_waiting_rows_and_small_blocks_equal_one_fit(reservoir):
    inputs = waves(3000)
    targets, model = responses(inputs), cases.regressor(reservoir, normalize=None)
    cuts = np.sort(np.random.default_rng(0).choice(np.arange(301, 3000), 100, replace=False))
    for rows in np.split(np.arange(3000), [300, *cuts]):
        model.partial_fit(inputs[rows], targets[rows])
    assert_allclose(model.coef_, model.clone().fit(inputs, targets).coef_, atol=1e-7)


def test_rows_of_a_field_wait_too():
    field, model = waves(320, 8), cases.forecaster(patches=Patches(2, 1), normalize=None)
    model.partial_fit(field[:300])
    for row in field[300:]:
        model.partial_fit(row)
    assert_allclose(model.forecast(3), model.clone().fit(field).forecast(3), atol=1e-7)


@pytest.mark.parametrize("readout", [RLS, FORGETTING, LMS, Readout(1e-2)])
def test_samples_may_miss_targets(readout):
    targets, block, samples = Y.copy(), started(readout), started(readout)
    targets[305::9] = targets[330::7, 0] = np.nan
    for row in range(300, 400):
        samples.partial_fit(X[row], targets[row])
    assert_allclose(samples.coef_, block.partial_fit(X[300:], targets[300:]).coef_, atol=1e-9)


@pytest.mark.parametrize("readout", READOUTS)
def test_files_and_copies_resume_exactly(readout, tmp_path):
    model = started(readout)
    for row in range(300, 320):
        model.partial_fit(X[row], Y[row])
    model.save(tmp_path / "m")
    twins = [load(tmp_path / "m"), pickle.loads(pickle.dumps(model)), copy.deepcopy(model), copy.copy(model)]
    for each in (model, *twins):
        for row in range(320, 340):
            each.partial_fit(X[row], Y[row])
        assert_array_equal(each.get_weights(), model.get_weights())


@pytest.mark.parametrize("readout", [RLS, Readout(1e-2)])
def test_plain_rows_move_the_dates_on(readout):
    frame = pd.DataFrame(X, columns=["a", "b"], index=pd.date_range("2020", periods=len(X)))
    model = cases.forecaster(readout=readout).partial_fit(frame[:300]).partial_fit(X[300]).partial_fit(X[301])
    assert model.forecast(2).index.equals(frame.index[302:304])


def test_a_result_has_the_form_of_its_sample():
    model = cases.regressor(readout=RLS, dtype="float32").partial_fit(X[:300, 0], Y[:300, 0])
    assert type(model.learn(0.5, 1)) is np.float32
    model = started(RLS)
    assert (model.learn(X[0], Y[0]).shape, model.learn(X[:1], Y[:1]).shape) == ((2,), (1, 2))


@pytest.mark.parametrize("activation", ["sigmoid", np.tanh])
def test_a_prediction_passes_through_the_output_activation(activation):
    model = started(RLS, readout__activation=activation)
    assert_allclose(model.predict(X[:301])[-1], model.learn(X[300], Y[300]), atol=1e-9)


def test_the_prediction_does_not_depend_on_the_target():
    assert_array_equal(started(RLS).learn(X[300], Y[300] * 1e30), started(RLS).learn(X[300], Y[300]))


def test_options_are_watched_between_samples():
    block, samples = started(RLS), started(RLS)
    for row, forgetting in ((300, 1.0), (301, 0.5), (302, 0.9)):
        block.readout.forgetting = samples.readout.forgetting = forgetting
        block.partial_fit(pd.DataFrame(X[[row]]), Y[[row]])
        samples.partial_fit(X[row], Y[row])
    for name, change in (
        ("reservoir__leak_rate", lambda model: model.set_params(reservoir__leak_rate=0.1)),
        ("washout", lambda model: setattr(model, "washout", 5)),
        ("readout__ridge", lambda model: setattr(model.readout, "ridge", np.ones(2))),
    ):
        model = started(RLS).partial_fit(X[300], Y[300])
        change(model)
        with pytest.raises(NotFittedError, match=name):
            model.learn(X[0], Y[0])
    assert_allclose(samples.coef_, block.coef_, atol=1e-12)


@pytest.mark.parametrize("readout", [RLS, Readout(1e-2)])
def test_fitting_and_setting_weights_end_the_samples_before(readout):
    model = started(readout).partial_fit(X[300], Y[300])
    assert not model.set_weights(0 * model.get_weights()).predict(X).any()
    assert model.partial_fit(X[301], Y[301]).predict(X).any()
    assert_array_equal(model.fit(X, Y).coef_, model.clone().fit(X, Y).coef_)


def test_a_diverging_sample_is_refused():
    model = started(OnlineReadout(rule="lms", learning_rate=0.01, normalized=False)).partial_fit(X[300], Y[300])
    weights = model.get_weights()
    with pytest.raises(DivergenceError):
        model.learn(X[301], Y[301] * 1e140)
    assert_array_equal(model.solve().get_weights(), weights)


@pytest.mark.parametrize("readout", [RLS, Readout(1e-2)])
def test_another_thread_may_read_meanwhile(readout):
    model, done = started(readout), threading.Event()

    def read():
        while not done.is_set():
            model.get_weights()

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        try:
            for row in range(300, 400):
                model.partial_fit(X[row], Y[row])
                done.wait(1e-4)
        finally:
            done.set()
    reading.result()
    assert_allclose(model.coef_, started(readout).partial_fit(X[300:], Y[300:]).coef_, atol=1e-9)


class Subclass(np.ndarray):
    pass


def misaligned(row):
    shifted = np.zeros(row.nbytes + 1, np.uint8)[1:].view(float)
    shifted[:] = row
    return shifted


def field_of_records(row):
    records = np.zeros(len(row), [("flag", "u1"), ("value", "f8")])
    records["value"] = row
    return records["value"]


# Each holds the same whole numbers in another way.
DISGUISES = [
    *(
        lambda row, kind=kind: row.astype(kind)
        for kind in (">f8", "f4", "f2", "i8", ">i4", "i1", np.longdouble, object)
    ),
    *(np.copy, np.ndarray.tolist, tuple, misaligned, field_of_records, np.ma.array, pd.Series),
    lambda row: row.view(Subclass),
    lambda row: np.repeat(row, 3)[::3],
    lambda row: row[::-1].copy()[::-1],
    lambda row: np.frombuffer(row.tobytes()),
    lambda row: np.asfortranarray([row, -row])[0],
    lambda row: row.astype(np.dtype(float, metadata={"unit": "V"})),
    lambda row: pickle.loads(pickle.dumps(row)),
    lambda row: [Fraction(value) for value in row],
]
BAD = [
    *(np.array([1.0, value]) for value in (math.inf, -math.inf, 1e200)),
    *(np.zeros(shape) for shape in ((), 0, 1, 3, (2, 1), (0, 2), (1, 2, 2, 2))),
    *(np.zeros(2, kind) for kind in (complex, "M8[s]", "m8[s]", "V8")),
    *(
        None,
        1.0,
        np.float64(1),
        "ab",
        b"0" * 16,
        ["a", "b"],
        [],
        [[1.0], 2.0],
        [1, 10**400],
        object(),
        np.ndarray,
        {1, 2},
    ),
]
BAD_INPUTS = [*BAD, np.array([1.0, math.nan]), np.ma.array([1.0, 2.0], mask=[0, 1]), [1.0, None]]
REFUSALS = (ValueError, TypeError, OverflowError)


def fuzz(readout, count, seed=0):
    """One model is given odd and bad samples, and its twin only the plain values of the sound ones."""
    rng, model, twin = np.random.default_rng(seed), started(readout), started(readout)
    stream, plain = model.stream(), model.stream()
    teach = model.learn if isinstance(readout, OnlineReadout) else model.partial_fit
    for _ in range(count):
        row, target = rng.integers(-2, 3, (2, 2)).astype(float)
        bad_row, bad_target = (choices[rng.integers(len(choices))] for choices in (BAD_INPUTS, BAD))
        for use, arguments in ((stream.step, [bad_row]), (teach, [bad_row, target]), (teach, [row, bad_target])):
            with pytest.raises(REFUSALS):
                use(*arguments)
        odd = [DISGUISES[rng.integers(len(DISGUISES))](values) for values in (row, target)]
        assert_array_equal(stream.step(odd[0]), plain.step(row))
        teach(*odd)
        twin.partial_fit(row, target)
    assert_array_equal(stream.step(pickle.loads(pickle.dumps(X))), plain.step(X))
    assert_allclose(model.get_weights(), twin.get_weights(), atol=1e-8)


@pytest.mark.parametrize("readout", READOUTS)
def test_odd_samples_are_read_rightly_and_bad_ones_change_nothing(readout):
    fuzz(readout, 100)


@pytest.mark.parametrize(
    ("model", "value"),
    [
        (ESNRegressor(Reservoir(20), dtype="float32"), 3.4e38),
        (ESNRegressor(NVAR(1, 4)), 1e80),
        (ESNRegressor(NVAR(1, 4)), 1e45),
        (ESNRegressor(NVAR(1, 4), readout=OnlineReadout(0.1)), 1e45),
    ],
)
def test_a_sample_whose_features_overflow_is_refused_and_changes_nothing(model, value):
    X = np.random.default_rng(0).normal(size=(400, 3))
    expected = model.partial_fit(X, X[:, 0]).partial_fit(X[0], 0.0).predict(X)
    with pytest.raises(DivergenceError):
        model.partial_fit(np.full(3, value), 0.0)
    np.testing.assert_array_equal(model.predict(X), expected)
