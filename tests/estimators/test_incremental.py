"""Training in pieces equals one fit; the readout as a vector; summaries and twins."""

import copy
import json
import pickle

import cases
import numpy as np
import pandas as pd
import pytest
from cases import layer, responses, waves
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from millpond import NVAR, Deep, ESNForecaster, ESNRegressor, LeakRates, Patches, Range, Reservoir, Wide, load

X, Y = waves(600), responses(waves(600))
FIELD, KNOWN = waves(600, 8), waves(620, 1, seed=3)
CUTS = [slice(a, b) for a, b in zip([0, 3, 6, 12, 300, 303, 330], [3, 6, 12, 300, 303, 330, 600], strict=True)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ensemble": 2, "readout__intercept": False},
        {"reservoir": Wide([NVAR(), Deep([layer(), layer()])])},
        {"feedback": True, "readout__increments": True, "washout": 60},
    ],
)
def test_pieces_equal_one_fit(options):
    whole, pieces = cases.regressor(normalize=None, **options), cases.regressor(normalize=None, **options)
    for cut in CUTS:
        pieces.partial_fit(X[cut], Y[cut])
    assert_allclose(pieces.get_weights(), whole.fit(X, Y).get_weights(), atol=1e-6)


def test_single_samples_with_weights_and_gaps_equal_one_fit():
    targets, weights, pieces = Y[:80].copy(), np.linspace(0, 2, 80), cases.regressor(normalize=None)
    targets[::7, 0] = targets[::5, 1] = np.nan
    pieces.partial_fit(X[:2], targets[:2], weights[:2])
    for row in range(2, 80):
        pieces.partial_fit(X[row], targets[row], weights[row] * (row != 40))
    weights[40] = 0
    assert_allclose(pieces.coef_, cases.regressor(normalize=None).fit(X[:80], targets, weights).coef_, atol=1e-9)


def test_new_sequences_get_their_own_washout():
    pieces = cases.regressor(normalize=None).partial_fit(X[:100], Y[:100])
    pieces.partial_fit(X[100:104], Y[100:104], new_sequence=True).partial_fit(X[104:300], Y[104:300])
    pieces.partial_fit([X[300:400], X[400:405]], [Y[300:400], Y[400:405]]).partial_fit(X[405:], Y[405:])
    whole = cases.regressor(normalize=None).fit(np.split(X, [100, 300, 400]), np.split(Y, [100, 300, 400]))
    assert_allclose(pieces.coef_, whole.coef_, atol=1e-8)
    assert pieces.metadata()["rows_learnt"] == 560


def test_noise_and_normalisation_do_not_depend_on_the_cuts():
    inputs, targets = np.vstack([X[:300]] * 2), np.vstack([Y[:300]] * 2)
    pieces = cases.regressor(noise=0.1)
    for cut in (slice(0, 300), slice(300, 310), slice(310, 600)):
        pieces.partial_fit(inputs[cut], targets[cut])
    assert_allclose(pieces.coef_, cases.regressor(noise=0.1).fit(inputs, targets).coef_, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "series"),
    [
        ({}, X[:, 0]),
        ({"difference": [1], "observed": [1], "stride": 3}, X),
        ({"patches": Patches(2, 1)}, FIELD),
        ({"patches": Patches(4, 1, shared=False)}, FIELD),
    ],
)
def test_a_forecaster_in_pieces_equals_one_fit(options, series):
    whole, pieces = cases.forecaster(normalize=None, **options), cases.forecaster(normalize=None, **options)
    pieces.partial_fit(series[:3], KNOWN[:3], parameters=2.0)
    for cut in CUTS[1:]:
        pieces.partial_fit(series[cut], KNOWN[cut])
    whole.fit(series, KNOWN[:600], parameters=2.0)
    assert_allclose(pieces.forecast(20, X_future=KNOWN[600:]), whole.forecast(20, X_future=KNOWN[600:]), atol=1e-6)


def test_single_samples_of_any_size_are_normalised():
    series, model = 1e6 + 1e4 * np.sin(0.3 * np.arange(310)), ESNForecaster(Reservoir(30))
    for value in series[:300]:
        model.partial_fit(value)
    assert_allclose(model.forecast(10), series[300:], atol=10)


def test_a_single_row_moves_the_dates_on():
    frame = pd.DataFrame(X, columns=["a", "b"], index=pd.date_range("2020", periods=len(X)))
    model = cases.forecaster().partial_fit(frame[:300]).partial_fit(frame.iloc[300])
    assert model.forecast(2).index.equals(frame.index[301:303])


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize(
    "index",
    [pd.DatetimeIndex(pd.date_range("2020", periods=600).values), pd.period_range("2020", periods=600), range(5, 605)],
)
def test_a_short_block_moves_the_index_on(index, rows):
    frame = pd.DataFrame(X, index, ["a", "b"])
    model = cases.forecaster().partial_fit(frame[:300]).partial_fit(frame[300 : 300 + rows])
    assert model.forecast(2).index.equals(frame.index[300 + rows : 302 + rows])


def test_an_idle_start_does_not_set_the_normalisation():
    signal = np.r_[np.zeros(300), 1e-8 * np.random.default_rng(0).normal(size=900)]
    target, model = np.roll(signal, 1), ESNRegressor(Reservoir(60))
    for piece in np.split(np.arange(1200), 12):
        model.partial_fit(signal[piece], target[piece])
    assert not model.course_.opening
    assert (model.predict(signal) - target)[400:].std() < 0.2e-8


def test_a_default_model_in_pieces_starts_sanely():
    model = ESNRegressor(Reservoir(100)).partial_fit(X[:300], Y[:300]).partial_fit(X[300:500], Y[300:500])
    assert np.abs(model.predict(X[500:]) - Y[500:]).max() < 3 * Y.std()


@pytest.mark.parametrize("solver", ["auto", "qr"])
def test_pieces_go_on_from_a_fit(solver):
    options = {"normalize": None, "readout__solver": solver}
    model = cases.regressor(**options).fit(X[:300], Y[:300]).partial_fit(X[300:], Y[300:])
    assert_allclose(model.coef_, cases.regressor(**options).fit(X, Y).coef_, atol=1e-6)
    model = cases.forecaster(**options).fit(X[:300]).partial_fit(X[300:])
    assert_allclose(model.forecast(9), cases.forecaster(**options).fit(X).forecast(9), atol=1e-6)


def test_a_deep_copy_goes_on_from_a_fit_and_leaves_the_original_alone():
    model = cases.regressor(ensemble=2).fit(X[:300], Y[:300])
    twin = copy.deepcopy(model).partial_fit(X[300:], Y[300:])
    assert_array_equal(twin.get_weights(), model.partial_fit(X[300:], Y[300:]).get_weights())


def test_a_pickled_fit_holds_no_sums_and_says_so():
    model = pickle.loads(pickle.dumps(cases.regressor().fit(X, Y)))
    with pytest.raises(ValueError, match=r"clone\(chosen=True\)"):
        model.partial_fit(X, Y)


def test_a_solved_fit_saves_its_sums(tmp_path):
    model = cases.regressor().fit(X[:300], Y[:300])
    model.solve().save(tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").partial_fit(X, Y).coef_, model.partial_fit(X, Y).coef_)


def test_the_ridge_changes_without_the_data():
    model, expected = cases.regressor().partial_fit(X, Y), cases.regressor(readout__ridge=5.0).fit(X, Y).predict(X)
    first = model.predict(X)
    assert_allclose(model.solve(5.0).predict(X), expected, atol=1e-8)
    assert_array_equal(model.set_params(readout__ridge=1e-2).predict(X), first)
    with pytest.raises(ValueError, match="ridge"):
        model.solve(-1.0)
    assert model.ridge_ == 1e-2
    assert_allclose(cases.regressor().fit(X, Y).solve(5.0).predict(X), expected, atol=1e-8)


@pytest.mark.parametrize(("name", "value"), [("reservoir__leak_rate", 0.3), ("washout", 50), ("readout__skip", False)])
def test_a_changed_option_leaves_no_stale_readout(name, value):
    model = cases.regressor().partial_fit(X, Y)
    expected, old = model.predict(X), model.get_params()[name]
    model.set_params(**{name: value})
    for use in (lambda: model.predict(X), lambda: model.partial_fit(X, Y), model.solve, model.stream):
        with pytest.raises(NotFittedError, match=name):
            use()
    assert_array_equal(model.set_params(**{name: old}).predict(X), expected)
    assert_array_equal(model.set_params(**{name: value}).fit(X, Y).coef_, model.clone().fit(X, Y).coef_)


@pytest.mark.parametrize("rows", [4, 100, 400])
def test_training_resumes_from_a_file(rows, tmp_path):
    own = layer(5, weights=sparse.eye_array(5), leak_rate=np.linspace(0.5, 1, 5), activation=np.tanh)
    model = cases.regressor(Deep((own, layer(leak_rate=LeakRates()))), noise=0.01, feedback=True)
    model.partial_fit(X[:rows], Y[:rows]).save(tmp_path / "m")
    resumed = load(tmp_path / "m").partial_fit(X[rows:], Y[rows:])
    assert_array_equal(resumed.predict(X), model.partial_fit(X[rows:], Y[rows:]).predict(X))


def test_a_bad_piece_loses_nothing():
    model, expected = cases.regressor().partial_fit(X[:300], Y[:300]), cases.regressor().partial_fit(X[:300], Y[:300])
    for bad in ((X[:5] * np.nan, Y[:5]), (X[:5, :1], Y[:5]), (X[:5], Y[:4]), (X[0], 1.0)):
        with pytest.raises(ValueError, match=r"NaN|features|rows"):
            model.partial_fit(*bad)
    assert_array_equal(model.partial_fit(X[300:], Y[300:]).coef_, expected.partial_fit(X[300:], Y[300:]).coef_)


def test_what_pieces_cannot_do_is_named():
    with pytest.raises(ValueError, match="reservoir__leak_rate"):
        cases.regressor(layer(leak_rate=Range(0.1, 1))).partial_fit(X, Y)
    with pytest.raises(NotFittedError, match="washout of 10"):
        cases.regressor().partial_fit(X[:5], Y[:5]).predict(X)


def test_weights_are_one_vector():
    model = cases.regressor(layer(leak_rate=0.3), soft_start=True, readout__ridge=1e-8).fit(X, Y)
    assert model.metadata()["starter_steps"]
    weights, expected = model.get_weights(), model.predict(X)
    assert_array_equal(weights.reshape(2, -1), np.column_stack([model.intercept_, model.coef_]))
    assert_array_equal(model.set_weights(weights).predict(X), expected)
    assert_allclose(model.set_weights(2 * weights).predict(X)[20:], 2 * expected[20:])
    assert not model.set_weights(0 * weights).predict(X).any()
    with pytest.raises(ValueError, match="46 values"):
        model.set_weights(weights[1:])
    with pytest.raises(ValueError, match="NaN"):
        model.set_weights(weights * np.nan)


def quartic(outputs, targets):
    return np.mean((outputs - targets) ** 4), 4 * (outputs - targets) ** 3 / outputs.size


CLASSES = np.eye(2)[(Y[:, 0] > 1).astype(int)]


@pytest.mark.parametrize(
    ("model", "data", "loss"),
    [
        (cases.regressor(ensemble=2, feedback=True), (X, Y), "squared"),
        (cases.regressor(), (X, np.where(Y > 2, np.nan, Y)), "absolute"),
        (cases.regressor(), (X, CLASSES), "cross_entropy"),
        (cases.regressor(), (X, CLASSES[:, 0]), "cross_entropy"),
        *((cases.regressor(readout__activation=g), (X, CLASSES), quartic) for g in ("tanh", "sigmoid", "sin", "relu")),
        (cases.forecaster(patches=Patches(2, 1)), (FIELD,), "squared"),
        (cases.forecaster(patches=Patches(2, 1, shared=False)), (FIELD,), "squared"),
        (cases.forecaster(difference=True, stride=2), (X,), "squared"),
    ],
)
def test_the_gradient_matches_finite_differences(model, data, loss):
    direction, weights = np.random.default_rng(0).normal(size=(2, model.fit(*data).get_weights().size)) / 10
    gradient = model.set_weights(weights).loss_gradient(*data, loss=loss)[1]
    up, down = (model.set_weights(weights + h * direction).loss_gradient(*data, loss=loss)[0] for h in (1e-7, -1e-7))
    assert gradient @ direction == pytest.approx((up - down) / 2e-7, rel=1e-4)


def test_the_squared_loss_is_the_mean_square_after_the_washout():
    model = cases.regressor().fit(X, Y)
    assert model.loss_gradient(X, Y)[0] == pytest.approx(np.mean((model.predict(X) - Y)[10:] ** 2))
    with pytest.raises(ValueError, match="'squared', 'absolute'"):
        model.loss_gradient(X, Y, loss="huber")


def test_the_summary_names_what_was_fitted():
    reservoir = Wide([NVAR(), Deep([layer(7, leak_rate=LeakRates()), layer(9, weights=np.eye(9))])])
    model = cases.forecaster(reservoir, observed=["b"]).fit(pd.DataFrame(X, columns=["a", "b"]))
    facts = json.loads(json.dumps(model.metadata()))
    assert (facts["units"], facts["observed"], facts["trained_weights"]) == (18, [1], model.get_weights().size)
    for words in ("2 (a, b)", "NVAR: delays 2", "units 7", "own 9 × 9", "ridge 0.01", "washout 10"):
        assert words in model.summary()


def test_a_twin_is_unfitted_and_independent():
    model = cases.regressor(readout__ridge=[1e-3, 1e3]).fit(X, Y)
    twin = model.clone().set_params(reservoir__units=5)
    with pytest.raises(NotFittedError):
        twin.predict(X)
    assert (model.reservoir.units, model.clone(chosen=True).readout.ridge) == (20, 1e-3)
