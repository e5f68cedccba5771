"""What scikit-learn and its users expect of any estimator."""

import pickle

import cases
import numpy as np
import pytest
from cases import layer, responses, waves
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from millpond import Deep, ESNForecaster, ESNRegressor, Readout, Reservoir, ReservoirTransformer
from millpond.runtime import progress

X, Y = waves(), responses(waves())


def expected_failures(estimator):
    failures = {
        "check_methods_sample_order_invariance": "A state depends on the rows before it.",
        "check_methods_subset_invariance": "A state depends on the rows before it.",
        "check_fit1d": "A one-dimensional input is one channel.",
    }
    if isinstance(estimator, ESNRegressor):
        failures["check_sample_weight_equivalence_on_dense_data"] = "Repeating a row changes the later states."
    return failures


@parametrize_with_checks(
    [ESNRegressor(layer(8)), ReservoirTransformer(layer(8))],
    expected_failed_checks=expected_failures,
    xfail_strict=True,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


def test_nested_names_reach_options_that_were_left_out():
    model = ESNRegressor().set_params(reservoir__units=7, readout__ridge=0.5)
    assert (clone(model).reservoir.units, clone(model).readout.ridge) == (7, 0.5)


@pytest.mark.parametrize("name", ["unit", "reservoir__unit", "readout__alpha", "search__budget"])
def test_an_unknown_option_is_an_error(name):
    with pytest.raises(ValueError, match=name.split("__")[-1]):
        ESNForecaster().set_params(**{name: 1})


def test_fitting_leaves_options_and_data_alone():
    model, data = ESNForecaster(Deep([layer(), layer()]), readout=Readout([1e-3, 1.0]), noise=0.1), X.copy()
    before = pickle.dumps(model.get_params())
    model.fit(data).forecast(3, history=data)
    assert pickle.dumps(model.get_params()) == before
    assert_array_equal(data, X)


def test_a_model_does_not_see_later_changes_to_the_users_arrays():
    weights, data = np.eye(5, k=1), X.copy()
    model = cases.forecaster(layer(5, weights=weights, spectral_radius="auto")).fit(data)
    expected = model.forecast(4)
    weights[:], data[:] = 9.0, 9.0
    assert_array_equal(pickle.loads(pickle.dumps(model)).forecast(4), expected)


def test_grid_search_prefers_the_sane_ridge():
    search = GridSearchCV(cases.regressor(), {"readout__ridge": [1e6, 1e-3]}, cv=TimeSeriesSplit(2))
    assert search.fit(X, Y).best_params_ == {"readout__ridge": 1e-3}


def test_the_reservoir_is_a_pipeline_step():
    pipeline = make_pipeline(PCA(2), ReservoirTransformer(layer(50)), Ridge(1e-4))
    assert pipeline.fit(X, Y).score(X, Y) > 0.95


@pytest.mark.parametrize(
    "use",
    [
        lambda: ESNForecaster().forecast(3),
        lambda: ESNRegressor().predict(X),
        lambda: ReservoirTransformer().transform(X),
        lambda: ESNRegressor().save("never.esn"),
    ],
)
def test_an_unfitted_model_says_so(use):
    with pytest.raises(NotFittedError, match="fit"):
        use()


def interrupt(*report):
    raise KeyboardInterrupt


@pytest.mark.parametrize("failure", ["bad data", "bad option", "interrupted", "interrupted search"])
@pytest.mark.parametrize("kind", [cases.regressor, cases.forecaster])
def test_a_failed_refit_changes_nothing(kind, failure):
    def fit(data):
        return model.fit(data, data) if isinstance(model, ESNRegressor) else model.fit(data)

    model = kind()
    fitted = {name: value for name, value in vars(fit(X)).items() if name.endswith("_")}
    expected, other = model.predict(X), waves(150, 3)
    if failure == "bad data":
        other[-1] = np.inf
    model.reservoir = {"bad option": layer(leak_rate=2), "interrupted search": Reservoir(10)}.get(failure, layer())
    with pytest.raises(ValueError if "bad" in failure else KeyboardInterrupt), progress.watching(interrupt):
        fit(other)
    assert all(vars(model)[name] is value for name, value in fitted.items())
    assert_array_equal(model.predict(X), expected)


def test_a_refit_forgets_the_earlier_fit():
    other = waves(120, 3, seed=5)
    assert_array_equal(cases.forecaster().fit(X).fit(other).forecast(5), cases.forecaster().fit(other).forecast(5))


@pytest.mark.parametrize("seed", [None, np.random.default_rng(1), np.random.RandomState(1)])
def test_any_seed_is_recorded_so_that_the_fit_can_be_repeated(seed):
    model = cases.forecaster(random_state=seed, noise=0.1).fit(X)
    assert_array_equal(ESNForecaster(**model.best_params_).fit(X).forecast(5), model.forecast(5))
