import cases
import numpy as np
import pytest
from cases import layer, responses, waves
from numpy.testing import assert_allclose, assert_array_equal

from millpond import DivergenceError, ESNRegressor, Reservoir, ReservoirTransformer, Search, load

X = waves(900, noise=0.3)
Y = responses(X)


@pytest.fixture(scope="module")
def tuned():
    return ESNRegressor(Reservoir(80), search=Search(8)).fit(X[:700], Y[:700])


def test_a_cold_start_is_sane_and_history_removes_the_transient(tuned):
    for start in range(700, 800, 20):
        assert (np.abs(tuned.predict(X[start:]) - Y[start:]) < 5 * Y.std(axis=0)).all()
    assert tuned.score(X[700:], Y[700:]) > 0.8
    assert_allclose(tuned.predict(X[700:], history=X[:700]), tuned.predict(X)[700:], atol=1e-9)


def test_the_soft_start_tames_the_first_rows_and_leaves_the_rest(tmp_path):
    smooth = waves(900, noise=0)
    slow, y = layer(60, leak_rate=0.3), responses(smooth)
    wild, soft = (
        cases.regressor(slow, readout__ridge=1e-14, washout=100, soft_start=flag).fit(smooth, y)
        for flag in (False, True)
    )
    assert (
        np.abs(soft.predict(smooth[333:]) - y[333:]).max()
        < y.std()
        < np.abs(wild.predict(smooth[333:]) - y[333:]).max()
    )
    assert_allclose(soft.predict(smooth)[101:], wild.predict(smooth)[101:], atol=1e-9)
    soft.save(tmp_path / "model.esn")
    for short, whole in zip(load(tmp_path / "model.esn").predict([smooth[:1], smooth[:200]]), (1, 200), strict=True):
        assert_array_equal(short, soft.predict(smooth)[:whole])


def test_predicting_does_not_change_the_model_and_the_chosen_options_rebuild_it(tuned):
    first = tuned.predict(X)
    assert_array_equal(tuned.predict(X), first)
    rebuilt = ESNRegressor(**tuned.best_params_).fit(X[:700], Y[:700])
    assert not rebuilt.trials_
    assert_array_equal(rebuilt.predict(X), first)


def test_the_readout_is_exposed_in_the_datas_own_units():
    model = cases.regressor(readout__skip=False).fit(X, Y)
    assert_allclose(ReservoirTransformer(layer()).fit_transform(X) @ model.coef_.T + model.intercept_, model.predict(X))


def test_scaling_is_automatic():
    plain, large = (cases.regressor().fit(a * X + b, a * Y + b).predict(a * X + b) for a, b in [(1, 0), (1e6, 1e9)])
    assert_allclose((large - 1e9) / 1e6, plain, atol=1e-7)


def test_a_constant_channel_and_a_constant_target_are_harmless():
    inputs = np.column_stack([X, np.full(900, 0.1)])
    model = ESNRegressor(layer()).fit(inputs, np.column_stack([Y[:, 0], np.full(900, 5.0)]))
    assert_allclose(model.predict(inputs)[:, 1], 5.0)
    assert np.corrcoef(model.predict(inputs)[:, 0], Y[:, 0])[0, 1] > 0.9


@pytest.mark.parametrize("rows", [50, 100, 110, 200])
def test_the_automatic_ridge_has_no_spike_where_units_equal_rows(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    model = ESNRegressor(layer(100), washout=10).fit(x[:rows], x[:rows] + 0.5 * rng.normal(size=rows))
    assert np.sqrt(np.mean((model.predict(x[500:], history=x[:500]) - x[500:]) ** 2)) < 0.4


def test_missing_targets_spoil_neither_the_search_nor_the_score():
    gappy = np.where(np.random.default_rng(0).random(Y.shape) < 0.4, np.nan, Y)
    assert ESNRegressor(Reservoir(50), search=Search(6)).fit(X, gappy).score(X, gappy) > 0.9


def test_sequences_within_the_washout_are_reported():
    with pytest.warns(UserWarning, match=r"1 of 2 sequences.*\[1\]"):
        cases.regressor().fit([X, X[:10]], [Y, Y[:10]])


def test_the_automatic_washout_follows_the_reservoir_and_the_record():
    def washout(leak, rows):
        return (
            cases.regressor(layer(leak_rate=leak, spectral_radius=0.1), washout="auto").fit(X[:rows], Y[:rows]).washout_
        )

    assert washout(1.0, 900) < washout(0.3, 900) < 180
    assert washout(0.3, 100) == 20


def test_feedback_remembers_what_the_reservoir_cannot_and_starts_from_true_outputs():
    x = np.random.default_rng(0).normal(size=600)
    y = np.convolve(x, 0.98 ** np.arange(600))[:600]
    plain, fed = (cases.regressor(feedback=flag, readout__ridge=1e-9).fit(x[:500], y[:500]) for flag in (False, True))
    assert_allclose(fed.predict(x[500:], history=x[480:500], y_history=y[480:500]), y[500:], atol=1e-5)
    assert np.abs(plain.predict(x[500:], history=x[:500]) - y[500:]).max() > 1


def test_an_ensemble_is_the_mean_of_its_members():
    members = [cases.regressor(random_state=seed).fit(X, Y).predict(X) for seed in (4, 5, 6)]
    assert_allclose(cases.regressor(ensemble=3, random_state=4).fit(X, Y).predict(X), np.mean(members, axis=0))


def test_float32_is_close_to_float64():
    single, double = (cases.regressor(dtype=dtype).fit(X, Y).predict(X) for dtype in (np.float32, np.float64))
    assert single.dtype == np.float32
    assert_allclose(single, double, atol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("radius", [1.2, 5.0])
def test_states_that_overflow_raise_an_error_with_a_remedy(dtype, radius):
    exploding, long = layer(activation="identity", spectral_radius=radius, leak_rate=1.0), waves(5000)
    for use in (
        lambda: cases.regressor(exploding, dtype=dtype).fit(long, long),
        lambda: cases.regressor(exploding, dtype=dtype).fit(X[:20], Y[:20]).predict(long),
        lambda: ReservoirTransformer(exploding, dtype=dtype).fit_transform(long),
    ):
        with pytest.raises(DivergenceError, match="spectral radius"):
            use()
