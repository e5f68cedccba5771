"""Federated fits against fits on the pooled data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from stored_cases import FORECASTERS, deep_and_mixed, forecaster, mapping, regressor, reservoir, waves

from millpond import (
    DivergenceError,
    ESNClassifier,
    ESNForecaster,
    ESNRegressor,
    OnlineReadout,
    Patches,
    Range,
    Readout,
    Reservoir,
    Search,
    federated,
    load,
)
from millpond.datasets import kuramoto_sivashinsky, lorenz, mackey_glass, narma

OWNERS = [mapping(25 + 9 * seed, seed) for seed in range(50)]
X_NEW = mapping(80, 99)[0]


def pooled(model, owners):
    return model.fit(*map(list, zip(*owners, strict=True)))


def contributions(model, owners):
    agreement = federated.agree([federated.summarize(model, *owner) for owner in owners])
    return [agreement.contribute(*owner) for owner in owners]


def labelled(count, seed, classes="abc"):
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(classes), count)
    return [rng.normal(size=(rng.integers(8, 20), 2)) + 0.5 * "abc".index(label) for label in labels], labels


def test_fifty_unequal_owners_of_a_deep_mixed_reservoir_in_any_order():
    model = regressor(reservoir=deep_and_mixed(), readout=Readout(1e-8, solver="qr"))
    parts, rng = contributions(model, OWNERS), np.random.default_rng(0)
    predicted = [federated.merge(list(rng.permutation(parts))).predict(X_NEW) for _ in range(3)]
    assert np.array_equal(predicted[0], predicted[1])
    assert np.array_equal(predicted[0], predicted[2])
    assert_allclose(predicted[0][20:], pooled(model, OWNERS).predict(X_NEW)[20:], atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"feedback": True, "noise": 0.02},
        {"normalize": "range", "ensemble": 2},
        {"readout": Readout(0.1, intercept=False, squares="append", solver="qr")},
    ],
)
def test_a_regressor_is_the_pooled_one(options):
    expected = pooled(regressor(**options), OWNERS[:6]).predict(X_NEW)
    assert_allclose(federated.fit(regressor(**options), OWNERS[:6]).predict(X_NEW), expected, atol=1e-8)


def test_weights_and_an_owner_who_lacks_an_output():
    owners = [(X, y.copy(), np.linspace(1, 3, len(X))) for X, y in OWNERS[10:14]]
    owners[1][1][:, 0] = owners[2][1][40:60, 1] = np.nan
    model = regressor(readout=Readout(20.0, solver="qr"))
    for strategy in ("exact", "fedavg"):
        found = federated.fit(model, owners, strategy=strategy, **{"rounds": 9000} if strategy == "fedavg" else {})
        assert_allclose(found.predict(X_NEW), pooled(model, owners).predict(X_NEW), atol=1e-8)


@pytest.mark.parametrize("name", [name for name in FORECASTERS if name != "pca"])
def test_a_forecaster_is_the_pooled_one(name):
    series, history = [waves(rows, 4, rows) for rows in (700, 130, 401)], waves(300, 4, 9)
    model = federated.fit(forecaster(**FORECASTERS[name]), series)
    expected = ESNForecaster(**model.best_params_).fit(series).forecast(10, history=history)
    assert_allclose(model.forecast(10, history=history), expected, atol=1e-7)


def test_covariates_parameters_and_columns_in_another_order():
    frames = [pd.DataFrame(waves(300, 2, seed) * [1, 50], columns=["a", "b"]) for seed in range(3)]
    known = [waves(300, 1, 5 + seed) for seed in range(3)]
    owners = [{"y": frames[i][["b", "a"] if i else ["a", "b"]], "X": known[i], "parameters": i} for i in range(3)]
    request = {"history": frames[0], "X_history": known[0], "X_future": known[1][:5], "parameters": 0.5}
    expected = forecaster().fit(frames, known, parameters=range(3)).forecast(5, **request)
    pd.testing.assert_frame_equal(federated.fit(forecaster(), owners).forecast(5, **request), expected, atol=1e-7)


@pytest.mark.parametrize("strategy", ["exact", "ensemble"])
def test_a_federated_forecaster_holds_no_last_row(strategy, tmp_path):
    series = [waves(300, 2, seed) for seed in range(2)]
    federated.fit(forecaster(), series, strategy=strategy).save(tmp_path / "m.esn")
    assert not any(each[-1].tobytes() in (tmp_path / "m.esn").read_bytes() for each in series)
    for start in (lambda model: model.forecast(3), lambda model: model.stream().forecast(3)):
        with pytest.raises(ValueError, match=r"history|read nothing"):
            start(load(tmp_path / "m.esn"))


@pytest.mark.parametrize("strategy", ["exact", "fedavg"])
def test_a_classifier_is_the_pooled_one_although_owners_lack_classes(strategy):
    owners, new = [labelled(40, 0, "ab"), labelled(25, 1, "c"), labelled(90, 2)], labelled(20, 3)[0]
    options = {"representation": "mean", "class_weight": "balanced", "temperature": 0.3, "readout": Readout(200.0)}
    model = ESNClassifier(deep_and_mixed(9), **options)
    found = federated.fit(model, owners, strategy=strategy)
    model.fit([each for X, _ in owners for each in X], np.concatenate([y for _, y in owners]))
    assert found.classes_.tolist() == ["a", "b", "c"]
    assert_allclose(found.predict_proba(new), model.predict_proba(new), atol=1e-8)


def test_a_label_per_step():
    owners = [(X, X[:, 0] > np.roll(X[:, 1], 1)) for X, _ in OWNERS[20:23]]
    model = ESNClassifier(reservoir(), readout=Readout(1.0), temperature=1.0, washout=3)
    assert_allclose(federated.fit(model, owners).predict_proba(X_NEW), pooled(model, owners).predict_proba(X_NEW))


def test_a_default_classifier_is_about_as_sure_as_it_is_right():
    model = federated.fit(ESNClassifier(reservoir()), [labelled(150, seed) for seed in range(4)])
    X, y = labelled(600, 9)
    assert model.score(X, y) > 0.7
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(model.score(X, y), abs=0.1)


def test_fedavg_reaches_the_exact_readout_with_one_local_step_only():
    parts = contributions(regressor(reservoir=deep_and_mixed(), readout=Readout(300.0)), OWNERS)
    exact = federated.merge(parts).coef_
    gaps = [np.abs(federated.fedavg(parts, rounds=rounds).coef_ - exact).max() for rounds in (10, 100, 5000)]
    assert gaps[0] > gaps[1] > 1e-10 > gaps[2]
    drifted = [federated.fedavg(parts[:4], rounds=rounds, local_steps=5).coef_ for rounds in (1000, 2000)]
    assert_allclose(*drifted, atol=1e-8)
    assert np.abs(drifted[0] - federated.merge(parts[:4]).coef_).max() > 1e-5
    with pytest.raises(DivergenceError, match="learning_rate"):
        federated.fedavg(parts, learning_rate=10)


def test_fedavg_converges_on_its_automatic_ridge():
    parts = contributions(regressor(readout=None), OWNERS[10:15])
    model = federated.fedavg(parts)
    assert_allclose(model.coef_, federated.merge(parts, ridge=model.ridge_).coef_, atol=1e-4)


def test_the_ridge_is_the_best_on_owners_held_out():
    ridges, owners = [1e-6, 1e-2, 1.0, 1e2], [(X, y[:, 0]) for X, y in OWNERS[4:7]]
    model = regressor(reservoir=reservoir(60), normalize=None, readout=Readout(ridges), soft_start=False)

    def error(ridge):
        fixed = regressor(reservoir=reservoir(60), normalize=None, readout=Readout(ridge, solver="qr"))
        fits = [pooled(fixed, owners[:i] + owners[i + 1 :]).predict(X) - y for i, (X, y) in enumerate(owners)]
        return sum((each[20:] ** 2).sum() for each in fits)

    found, best = federated.fit(model, owners), min(ridges, key=error)
    assert found.ridge_ == best
    assert found.validation_score_ == pytest.approx(np.sqrt(error(best) / error(np.inf)))


@pytest.mark.parametrize("lengths", [(1000, 1000, 1000), (2000, 300), (130, 140)])
def test_a_default_regressor_is_accurate_and_starts_sanely(lengths):
    X, y = narma(600, random_state=99)
    model = federated.fit(
        ESNRegressor(Reservoir(150), search=Search(12)),
        [narma(rows, random_state=seed) for seed, rows in enumerate(lengths)],
    )
    errors = (model.predict(X[100:]) - y[100:]) / y.std()
    assert np.sqrt(np.mean(errors[100:] ** 2)) < (0.5 if sum(lengths) > 1000 else 1)
    assert np.abs(errors[:20]).max() < 5


def test_the_automatic_ridge_follows_lorenz_and_stays_on_it():
    series = lorenz(7000)
    model = federated.fit(ESNForecaster(reservoir(200)), np.split(series[:6000], [1500, 4000]))
    forecast = model.forecast(3000, history=series[6000:6300])
    assert np.abs(forecast[:100] - series[6300:6400]).max() < 1
    assert_allclose(forecast.std(axis=0), series.std(axis=0), rtol=0.2)


def test_the_closed_loop_rules_out_ridges_that_one_step_errors_favour():
    field = kuramoto_sivashinsky(2400, length=22, points=32)
    owners, model = np.split(field[:2100], 3), forecaster(reservoir=reservoir(40), patches=Patches(4, 3), readout=None)
    parts = contributions(model, [(each,) for each in owners])
    with pytest.raises(DivergenceError):
        federated.merge(parts, ridge=Range(1e-20, 1e5)).forecast(1000, history=field[2100:])
    assert np.abs(federated.merge(parts).forecast(1000, history=field[2100:])).max() < 2 * field.max()
    tuned = federated.merge(contributions(federated.tune(model, owners[0]), [(each,) for each in owners]))
    assert tuned.ridge_ > 1e-3
    assert np.abs(federated.fit(model, owners).forecast(1000, history=field[2100:])).max() < 2 * field.max()


def test_feedback_is_not_tried_if_any_owner_misses_a_target():
    (X, y), model = OWNERS[10], ESNRegressor(reservoir(10, leak_rate="auto"), search=Search(6))
    summed = OWNERS[48][0], np.cumsum(OWNERS[48][0], axis=0)
    assert federated.tune(model, *summed).feedback
    assert not federated.fit(model, [summed, (X, np.where(y > 12, np.nan, y))]).feedback


@pytest.mark.parametrize("network", [Reservoir(40), reservoir(40)])
def test_the_largest_owner_finds_a_trend(network):
    series = [waves(rows, 2, rows) + np.outer(np.arange(rows), [0.1, 0]) for rows in (300, 650)]
    model = federated.fit(ESNForecaster(network, search=Search(4)), [series[0], series[1][:600]])
    assert model.best_params_["difference"] == [0]
    assert_allclose(model.forecast(50, history=series[1][:600]), series[1][600:], atol=1)


def test_an_ensemble_averages_different_reservoirs():
    models = [regressor(reservoir=reservoir(20 + i), random_state=i).fit(*OWNERS[20 + i]) for i in range(3)]
    assert_allclose(federated.ensemble(models).predict(X_NEW), np.mean([m.predict(X_NEW) for m in models], axis=0))
    series = [waves(300, 2, seed) for seed in range(2)]
    own = [forecaster(random_state=i).fit(each).forecast(5, history=series[0]) for i, each in enumerate(series)]
    found = federated.fit(forecaster(), series, strategy="ensemble").forecast(5, history=series[0])
    assert_allclose(found, np.mean(own, axis=0))
    with pytest.raises(ValueError, match="differ in their stride"):
        federated.ensemble([forecaster(stride=stride).fit(series) for stride in (1, 2)])


def test_an_ensemble_of_classifiers_with_different_classes():
    model = ESNClassifier(reservoir(), representation="mean", readout=Readout(10.0), temperature=0.3)
    found = federated.fit(
        model, [labelled(60, 0, "ab"), labelled(60, 1, "bc"), labelled(60, 2, "ac")], strategy="ensemble"
    )
    assert found.score(*labelled(200, 3)) > 0.65


@pytest.mark.parametrize(
    ("model", "owners", "message"),
    [
        (regressor(reservoir=reservoir(leak_rate=Range(0.1, 1))), OWNERS[3:5], "leak_rate cannot be searched"),
        (regressor(reservoir=reservoir(pca=1)), OWNERS[5:7], "pca"),
        (regressor(), [OWNERS[5], (OWNERS[6][0][:, :1], OWNERS[6][1])], "different columns"),
        (regressor(), [OWNERS[5], OWNERS[5]], "same data"),
        (regressor(readout=OnlineReadout()), OWNERS[5:7], "no statistics to merge"),
        (regressor(), [], "At least one"),
    ],
)
def test_what_cannot_be_federated_is_refused(model, owners, message):
    with pytest.raises(ValueError, match=message):
        federated.fit(model, owners)


def test_an_ensemble_matches_its_owners_columns_by_name():
    frame = pd.DataFrame(waves(300, 2), columns=["a", "b"])
    alike, reordered = (
        federated.fit(forecaster(), [frame, 2 * frame[columns]], strategy="ensemble").forecast(3, history=frame)
        for columns in (["a", "b"], ["b", "a"])
    )
    assert alike.equals(reordered)


def test_an_untuned_forecaster_is_merged_at_a_ridge_that_does_not_blow_up():
    series = [mackey_glass(2000, random_state=seed) for seed in range(3)]
    agreement = federated.agree([federated.summarize(ESNForecaster(), each) for each in series])
    parts = [agreement.contribute(each) for each in series]
    history, truth = np.split(mackey_glass(2020, random_state=9), [2000])
    with pytest.raises(DivergenceError):
        federated.merge(parts, ridge=Range(1e-20, 1e5)).forecast(3000, history=history)
    forecast = federated.merge(parts).forecast(3000, history=history)
    assert np.abs(forecast[:20] - truth).max() < 0.2 * history.std()
