"""The search, through the estimators."""

import cases
import naive
import numpy as np
import pytest
from cases import layer, responses, waves
from numpy.testing import assert_allclose, assert_array_equal

from millpond import (
    NVAR,
    Choice,
    Deep,
    ESNForecaster,
    ESNRegressor,
    LeakRates,
    Patches,
    Range,
    Readout,
    Reservoir,
    Search,
    Validation,
    Wide,
)

X = waves(300)
Y = responses(X)
STRATEGIES = ["auto", "recycle", "single_shot", "walk_forward", "k_fold"]


def searched(*arguments, **options):
    return cases.forecaster(layer(leak_rate=Range(0.1, 1.0)), search=Search(*arguments, **options)).fit(X)


def explored(model, name="reservoir__leak_rate"):
    return [trial[name] for trial in model.trials_ if trial["stage"] in ("design", "bayes")]


@pytest.mark.parametrize("strategy", STRATEGIES[1:])
def test_a_score_is_that_of_the_naive_twin_trained_and_run_on_each_fold(strategy):
    def squared(truth, forecast):
        return np.mean((truth - forecast) ** 2)

    search = Search(validation=Validation(strategy, folds=3, length=8, metric=squared), stability=False)
    model = cases.forecaster(readout__ridge=[0.5], washout=80, difference=False, search=search).fit(X)
    inputs, scores = (X - X.mean(axis=0)) / X.std(axis=0), []
    features = naive.Body(layer(), model.network_, model.readout).run(inputs)
    for fold in model.folds_:
        rows, (run,) = np.concatenate(fold.train), fold.runs
        slopes, constants = naive.ridge(features[rows], X[rows + 1], 0.5)
        body, forecast = naive.Body(layer(), model.network_, model.readout), [X[run.start]]
        body.run(inputs[: run.start])
        for _ in run:
            forecast.append(body((forecast[-1] - X.mean(axis=0)) / X.std(axis=0)) @ slopes + constants)
        scores.append(squared(X[1:][run], np.array(forecast[1:])))
    assert model.validation_score_ == pytest.approx(np.mean(scores), rel=1e-6)


def test_the_budget_is_an_initial_design_and_then_bayesian_steps():
    model = searched(9, initial=5, design="grid")
    assert [trial["stage"] for trial in model.trials_][:9] == ["design"] * 5 + ["bayes"] * 4
    assert len(set(explored(model))) == 9
    assert_allclose(np.diff(sorted(explored(model)[:5]), 2), 0, atol=1e-12)
    assert 0.1 <= min(explored(model)) <= model.reservoir_.leak_rate <= max(explored(model)) <= 1.0


def test_a_budget_in_seconds_ends_the_search():
    assert 1 <= len(explored(searched(10_000, seconds=1e-3))) < 20


def test_the_search_finds_a_narrow_optimum():
    x = np.random.default_rng(0).normal(size=400)
    unit = Reservoir(weights=[[0.0]], input_weights=[[1.0]], activation="identity", leak_rate=Range(0.01, 1.0))
    model = ESNRegressor(unit, readout=Readout(0.0, skip=False), feedback=False, search=Search(14))
    model.fit(x, np.convolve(x, 0.63 ** np.arange(100))[:400])
    assert model.reservoir_.leak_rate == pytest.approx(0.37, abs=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"reservoir": Reservoir(20)},
        {"reservoir": layer(Range(10, 30), bias_scaling=Range(0.1, 2), topology=Choice("ring", "random"))},
        {"reservoir": layer(input_scaling=[Range(0.1, 1), 0.3], leak_rate=LeakRates(low=Range(0.1, 0.5)))},
        {"reservoir": Deep(2, units=10, leak_rate=[Range(0.5, 1), Choice(0.2, 0.4)])},
        {"reservoir": Wide([NVAR(Choice(1, 2), 1), Reservoir(10, activation=["tanh", "sin"])])},
        {"reservoir": Choice(layer(), Deep(2, units=10))},
        {"reservoir": Reservoir(weights=0.5 * np.eye(20, k=1))},
        {"noise": Range(1e-3, 1e-1, log=True), "normalize": Choice("std", "range")},
        {"readout": Readout(Range(1e-6, 1, log=True), skip=Choice(True, False), increments=Choice(True, False))},
        {"readout": Readout(Choice(1e-3, 1.0), squares=Choice(False, "append")), "ensemble": 2},
        {"readout": Readout(solver="cg"), "dtype": "float32"},
    ],
    ids=range(11),
)
def test_anything_may_be_left_open_and_the_chosen_options_rebuild_the_model(options):
    for model, data in [(cases.forecaster(**options), [X]), (cases.regressor(**options), [X, Y])]:
        model.set_params(search=Search(2), washout="auto").fit(*data)
        rebuilt = type(model)(**model.best_params_).fit(*data)
        assert model.trials_
        assert not rebuilt.trials_
        assert_array_equal(rebuilt.predict(X), model.predict(X))


def test_what_the_user_sets_stays_fixed():
    model = ESNForecaster(Reservoir(20, leak_rate=0.77), readout=Readout(0.123), washout=7, noise=0, search=Search(4))
    model.fit(np.random.default_rng(0).normal(size=200))
    assert (model.reservoir_.units, model.reservoir_.leak_rate, model.ridge_, model.washout_) == (20, 0.77, 0.123, 7)


@pytest.mark.parametrize("ridges", [[1e-3, 1e9], Choice(1e9, 1e-3), Range(1e-3, 1e9, log=True)])
def test_the_ridge_is_chosen_among_those_given(ridges):
    assert 1e-3 <= cases.regressor(readout__ridge=ridges).fit(X, Y).ridge_ < 1
    noise = np.random.default_rng(0).normal(size=300)
    assert 1e-3 <= cases.forecaster(readout__ridge=ridges).fit(noise).ridge_ <= 1e9


def test_seeds_search_apart_and_the_best_is_kept_or_all_are_averaged():
    best, mean = (searched(3, seeds=3, combine=combine) for combine in ("best", "mean"))
    members = [ESNForecaster(**options).fit(X).forecast(5) for options in mean.member_params_]
    assert len({trial["seed"] for trial in best.trials_}) == len(members) == 3
    assert_allclose(mean.forecast(5), np.mean(members, axis=0))
    assert any(np.array_equal(best.forecast(5), each) for each in members)
    assert best.validation_score_ < mean.validation_score_


def test_each_independent_patch_can_have_its_own_search():
    options = {"patches": Patches(2, 1, shared=False), "search": Search(4, per_patch=True)}
    model = cases.forecaster(layer(leak_rate=Range(0.1, 1)), **options).fit(waves(200, 6))
    assert {trial.get("patch") for trial in model.trials_} >= {0, 1, 2}
    assert len({each.leak_rate for each in model.reservoir_}) > 1
    assert_array_equal(ESNForecaster(**model.best_params_).fit(waves(200, 6)).forecast(5), model.forecast(5))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("options", [{"patches": Patches(2, 1)}, {"observed": [0, 1], "stride": 2}])
def test_each_strategy_works_on_sequences_with_covariates_and_parameters(strategy, options):
    whole = [waves(rows, 1, seed) * [1, 1, 1, 1] for seed, rows in enumerate((250, 170))]
    covariates = [waves(len(each), 1, seed=9) for each in whole]
    model = cases.forecaster(layer(40), readout__ridge="auto", search=Search(validation=strategy), **options)
    model.fit([each[:-4] for each in whole], [each[:-4] for each in covariates], parameters=[1, 2])
    forecasts = model.forecast(4, X_future=[each[-4:] for each in covariates])
    assert np.abs(np.array(forecasts) - [each[-4:] for each in whole]).mean() < 0.5 * whole[0].std(axis=0).mean()


def test_each_metric_gives_its_own_score():
    scores = [searched(1, validation=Validation(metric=name)).validation_score_ for name in ("log_mae", "nrmse")]
    assert 0.5 * scores[1] < 10 ** scores[0] < scores[1]
    assert 8 < abs(searched(1, validation=Validation(length=9, metric="valid_time")).validation_score_) <= 9


def test_the_number_of_cores_does_not_change_which_points_are_tried():
    one, two = (cases.forecaster(layer(leak_rate=Range(0.1, 1)), search=Search(6), n_jobs=n).fit(X) for n in (1, 2))
    assert_allclose(explored(one), explored(two))


def test_candidates_that_diverge_are_passed_over():
    reservoir = layer(activation="identity", leak_rate=1.0, spectral_radius=Choice(0.5, 50.0))
    assert cases.forecaster(reservoir, search=Search(2)).fit(X).reservoir_.spectral_radius == 0.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"evaluations": 0}, "evaluations"),
        ({"seconds": -1}, "seconds"),
        ({"initial": 0}, "initial"),
        ({"design": "latin"}, "design"),
        ({"seeds": 0}, "seeds"),
        ({"combine": "median"}, "combine"),
        ({"validation": "shuffle"}, "strategy"),
        ({"validation": Validation(metric="mape")}, "metric"),
        ({"stability": "yes"}, "stability"),
        ({"per_patch": True}, "shared=False"),
    ],
)
def test_a_bad_search_is_refused_by_name(options, cause):
    with pytest.raises(ValueError, match=cause):
        searched(**options)


def test_a_jump_that_validation_never_scores_does_not_leave_a_diverging_model():
    line = 100 + 2 * np.arange(60.0)
    forecast = ESNForecaster().fit(np.concatenate([line, 9 * line])).forecast(3)
    np.testing.assert_allclose(forecast, 9 * line[-1] + 18 * np.arange(1, 4), rtol=0.02)
