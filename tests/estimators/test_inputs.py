"""What comes out has the form of what went in, and bad data gets an error that names the cause."""

import cases
import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import layer, responses, waves
from numpy.testing import assert_allclose, assert_array_equal

from millpond import ESNForecaster, ESNRegressor, Patches, ReservoirTransformer, load

X = waves(100)
Y = responses(X)
NAMES = ["a", "b"]
FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda values: np.repeat(values, 2, axis=0)[::2],
    "read-only": lambda values: np.broadcast_to(values, values.shape),
    "big-endian": lambda values: values.astype(">f8"),
    "objects": lambda values: values.astype(object),
    "matrix": lambda values: values.view(np.matrix),
    "masked": np.ma.array,
    "lists": np.ndarray.tolist,
    "pandas": lambda values: pd.DataFrame(values, columns=NAMES),
    "nullable pandas": lambda values: pd.DataFrame(values, dtype="Float64"),
    "polars": lambda values: pl.DataFrame(values, schema=NAMES),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_table_gives_the_same_numbers(form):
    given = FORMS[form]
    expected = cases.regressor().fit(X, Y).predict(X), cases.forecaster().fit(X).forecast(4, history=X[:50])
    assert_allclose(np.asarray(cases.regressor().fit(given(X), given(Y)).predict(given(X))), expected[0], atol=1e-10)
    assert_allclose(np.asarray(cases.forecaster().fit(given(X)).forecast(4, history=given(X[:50]))), expected[1])


@pytest.mark.parametrize("dtype", [int, np.uint8, bool, np.float32])
def test_one_dimension_stays_one_dimension_whatever_its_type(dtype):
    series = (np.arange(100) % 7).astype(dtype)
    forecast = cases.forecaster().fit(series).forecast(5)
    assert_array_equal(forecast, cases.forecaster().fit(series.astype(float)[:, None]).forecast(5)[:, 0], strict=True)
    assert cases.regressor().fit(series, series).predict(series[:1]).shape == (1,)


def test_lists_and_stacks_are_sequences_with_a_state_each():
    stack, ragged = np.array([X, X[::-1]]), [X, X[:40], X[:1]]
    for run in (cases.regressor().fit(stack, stack).predict, ReservoirTransformer(layer()).fit(stack).transform):
        assert_array_equal(run(stack), np.array([run(X), run(X[::-1])]), strict=True)
        for together, alone in zip(run(ragged), map(run, ragged), strict=True):
            assert_array_equal(together, alone)
    model = cases.forecaster().fit(stack)
    assert_allclose(model.forecast(3), np.array([model.forecast(3, history=each) for each in stack]), strict=True)


@pytest.mark.parametrize(
    ("shape", "patches"),
    [
        ((4, 6), Patches((2, 3), 1)),
        ((4, 3, 2), Patches((2, 1), 1, variables=2)),
        ((12, 2), Patches(3, 1, variables=2)),
        ((4, 6), Patches(2, 1, grid=(4, 6))),
    ],
)
def test_a_field_keeps_its_shape(shape, patches):
    flat = waves(60, 24)
    field, grid = flat.reshape(60, *shape), shape[: len(shape) - (patches.variables > 1)]
    model = cases.forecaster(patches=Patches(**vars(patches) | {"grid": grid})).fit(flat)
    expected = model.forecast(3).reshape(3, *shape)
    model = cases.forecaster(patches=patches).fit(field)
    assert_array_equal(model.forecast(3), expected, strict=True)
    assert_allclose(model.forecast(3, history=np.array([field, field]))[1], expected, strict=True)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(5, 215, 2, name="step"),
        pd.Index(np.arange(105) * 0.25),
        pd.Index(1_700_000_000_000_000_001 + np.arange(105) * 1001),
        pd.date_range("2020-01-31", periods=105, freq="ME", name="month"),
        pd.DatetimeIndex(pd.bdate_range("2020-01-01", periods=105).tolist()),
        pd.date_range("2020-10-21", periods=105, freq="h", tz="Europe/Paris"),
        pd.date_range("2020-06-01", periods=105, freq="h", tz="dateutil/Europe/Paris"),
        pd.date_range("2020-07-15", periods=105, freq="D", tz="Europe/Paris"),
        pd.date_range("2020-01-01", periods=105, freq="15min", tz="+05:30"),
        pd.period_range("2000Q1", periods=105, freq="Q"),
        pd.timedelta_range(0, periods=105, freq="10ms"),
    ],
    ids=range(11),
)
def test_a_forecast_continues_the_index_even_after_loading(index, tmp_path):
    cases.forecaster().fit(pd.Series(X[:, 0], index[:100], name="load")).save(tmp_path / "model.esn")
    model = load(tmp_path / "model.esn")
    forecast = model.forecast(5)
    assert (forecast.name, forecast.index.name) == ("load", index.name)
    assert forecast.index.astype(str).tolist() == index[100:].astype(str).tolist()
    assert model.predict(pd.Series(X[:, 0], index[:100])).index.astype(str).equals(index[1:101].astype(str))


def test_frames_keep_their_index_and_columns_are_matched_by_name():
    frame = pd.DataFrame(X, index=np.arange(100)[::-1], columns=NAMES)
    model = cases.regressor().fit(frame, pd.DataFrame(Y, columns=["p", "q"]))
    predicted = model.predict(frame)
    assert (list(predicted), list(predicted.index), list(model.feature_names_in_)) == (
        ["p", "q"],
        list(frame.index),
        NAMES,
    )
    assert model.predict(frame[["b", "a"]].assign(other=1.0)).equals(predicted)
    assert model.predict(pl.DataFrame(X, schema=NAMES)).equals(pl.DataFrame(predicted.to_numpy(), schema=["p", "q"]))
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        model.predict(frame.rename(columns={"b": "c"}))
    states = ReservoirTransformer(layer(2)).fit_transform(frame)
    assert (list(states), list(states.index)) == (["state0", "state1"], list(frame.index))


def test_polars_series_and_dicts_come_back_as_such():
    forecast = cases.forecaster().fit(pl.Series("load", X[:, 0])).forecast(3)
    assert forecast.equals(pl.Series("load", cases.forecaster().fit(X[:, 0]).forecast(3)), check_names=True)
    predicted = cases.regressor().fit(X, {"p": Y[:, 0], "q": Y[:, 1]}).predict(X)
    assert list(predicted) == ["p", "q"]
    assert_array_equal(predicted["q"], cases.regressor().fit(X, Y).predict(X)[:, 1])
    unnamed = cases.regressor().fit(X, pd.DataFrame(Y)).predict(pl.DataFrame(X))
    assert_array_equal(unnamed["1"], predicted["q"])


def test_each_frame_of_a_list_gets_its_own_rows():
    model, parts = cases.regressor().fit(X, Y), [X[:30], X[30:31], X[31:]]
    for kind in ("pandas", "polars"):
        for together, alone in zip(model.predict([FORMS[kind](each) for each in parts]), parts, strict=True):
            assert_array_equal(together, model.predict(alone))


def test_a_structured_array_is_a_dict_of_columns():
    forecast = cases.forecaster().fit(np.rec.fromarrays(X.T, names=NAMES)).forecast(3)
    assert_allclose(forecast["b"], cases.forecaster().fit(X).forecast(3)[:, 1])


def spoilt(value):
    values = X.copy()
    values[17, 1] = value
    return values


BAD_DATA = {
    "NaN at row 17, column 1": spoilt(np.nan),
    "infinity at row 17": spoilt(-np.inf),
    "beyond": spoilt(1e200),
    "NaN at row 17, column b": pl.DataFrame(spoilt(np.nan), schema=NAMES).fill_nan(None),
    "NaN at row 17": np.ma.masked_greater(spoilt(99), 50),
    "Sequence 1 of . contains NaN": [X, spoilt(np.nan)],
    "Sequence 1 of . has 1 features": [X, X[:, :1]],
    "transposed": waves(300, 3).T,
    "empty": [],
    "Sequence 1 of . is empty": [X, X[:0]],
    r"shape \(\)": 3.0,
    r"shape \(5, 5, 4, 2\)": X.reshape(5, 5, 4, 2),
    "must hold numbers": ["1.5", "a", "3"],
    "Complex": X * 1j,
    "dates": np.arange(100).astype("datetime64[D]"),
    r"not numbers: \['day'\]": pd.DataFrame({"day": pd.date_range("2020", periods=100), "a": X[:, 0]}),
    "NaN at row 17, column q": {"p": X[:, 0], "q": np.ma.masked_greater(spoilt(99), 50)[:, 1]},
    "dates or durations": np.array([1.0, np.datetime64("2020")] * 50, object),
    "imaginary": np.array([1.0, np.complex128(1j)] * 50, object),
    "too large": [1, 10**400] * 50,
    "varies by only": X * 1e-200,
    r"If they are rows, pass np.array\(.\)": list(X),
    "several columns called 'a'": pd.DataFrame(X, columns=["a", "a"]),
    "dates of . are not in order": pd.DataFrame(X, pd.date_range("2020", periods=100)[::-1]),
    "one length": {"a": [1, 2], "b": [1]},
}


@pytest.mark.parametrize("cause", BAD_DATA)
def test_bad_data_is_refused_with_its_cause(cause):
    data = BAD_DATA[cause]
    for fit in (ESNForecaster().fit, ReservoirTransformer().fit, lambda X: ESNRegressor().fit(X, X)):
        with pytest.raises(ValueError, match=cause):
            fit(data)


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_too_few_rows_are_refused(rows):
    for fit in (ESNForecaster().fit, cases.forecaster().fit, lambda X: ESNRegressor().fit(X, X)):
        with pytest.raises(ValueError, match="Too few rows"):
            fit(X[:rows])


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda model: model.fit(X, Y[1:]), "99 rows, and needs 100"),
        (lambda model: model.fit(X, Y.T), "transposed"),
        (lambda model: model.fit([X, X], Y), "1 sequence.*needs 2"),
        (lambda model: model.fit(X, spoilt(np.inf)), "y contains infinity"),
        (lambda model: model.fit(X, Y * [1, np.nan]), "Column 1 of y contains only NaN"),
        (lambda model: model.fit(X, np.where(np.arange(100) < 5, 1, np.nan)), "no target"),
        (lambda model: model.fit(X, Y, sample_weight=-np.ones(100)), "sample_weight"),
        (lambda model: model.fit(X, Y, sample_weight=np.ones((50, 2))), "one weight per row"),
        (lambda model: model.fit([X, X[:50]], [Y, Y[:50]], [np.ones(50), np.ones(100)]), "one weight per row"),
        (lambda model: model.score(X, Y * np.nan), "nothing to score"),
        (lambda model: model.fit(X, Y, sample_weight=np.arange(100) < 5), "no weight"),
        (lambda model: model.set_params(feedback=True).fit(X, spoilt(np.nan)), "fed back.*row 17"),
        (lambda model: model.predict(X.T), "100 features.*expecting 2.*transposed"),
        (lambda model: model.predict(X[0]), r"single step as row\[None, :\]"),
        (lambda model: model.predict(X, history=[X, X]), "history has 2 sequence"),
        (lambda model: model.predict(X, y_history=Y), "needs history"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_regressors_arguments_are_checked(use, cause):
    model = cases.regressor().fit(X, Y)
    with pytest.raises(ValueError, match=cause):
        use(model)


@pytest.mark.parametrize(
    ("fitted", "asked", "cause"),
    [
        ({}, {"horizon": 0}, "horizon"),
        ({}, {"horizon": 2.5}, "horizon"),
        ({}, {"horizon": 10**12}, "horizon"),
        ({}, {"history": X[:, 0]}, "1 features.*expecting 2"),
        ({}, {"history": spoilt(np.nan)}, "history contains NaN at row 17"),
        ({}, {"X_future": X[:3]}, "without covariates"),
        ({}, {"parameters": 1}, "without physical parameters"),
        ({"X": X}, {}, "needs X_future"),
        ({"X": X}, {"X_future": X[:4]}, "4 rows, and needs 3"),
        ({"X": X}, {"X_future": X[:3], "history": Y}, "needs X_history"),
        ({"X": X}, {"X_future": X[:3], "X_history": X}, "needs history"),
        ({"parameters": 1}, {"history": Y}, "needs parameters"),
        ({"parameters": 1}, {"parameters": [1, 2]}, "parameters has shape"),
        ({"parameters": 1}, {"parameters": np.nan}, "parameters contains NaN"),
        ({"parameters": 1}, {"parameters": "high"}, "parameters must hold numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_forecasts_arguments_are_checked(fitted, asked, cause):
    model = cases.forecaster().fit(Y, **fitted)
    with pytest.raises(ValueError, match=cause):
        model.forecast(**{"horizon": 3} | asked)


@pytest.mark.parametrize("option", [{"difference": 0}, {"difference": 1}, {"observed": [True]}, {"observed": {0}}])
def test_channels_are_not_guessed_at(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must"):
        cases.forecaster(**option).fit(X)


def test_predictions_keep_uneven_dates():
    dates = pd.date_range("2020", periods=101).delete(50)
    index = cases.forecaster().fit(X).predict(pd.DataFrame(X, dates)).index
    assert index[:-1].equals(dates[1:])
    assert index[-1] is pd.NaT
