import numpy as np
import pytest
from compiled_c import Compiled, needs_gcc
from numpy.testing import assert_allclose, assert_array_equal
from variants import FORECASTERS, REGRESSORS, SERIES, TARGETS, forecaster, regressor, reservoir

from millpond import Deep, ESNClassifier, ESNForecaster, ESNRegressor, Readout, Reservoir, Search, datasets, federated

pytestmark = needs_gcc
SETTINGS = {"spectral_radius": 0.8, "input_scaling": 0.3, "leak_rate": 0.7}
SEQUENCES = [SERIES[start : start + 1 + start % 17] for start in range(0, 72, 3)]
LABELS = np.arange(24) % 3


def close(actual, wanted, tolerance=1e-8):
    assert_allclose(actual, wanted, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "architecture",
    [
        Reservoir(200, **SETTINGS),
        Deep(3, units=60, **SETTINGS),
        Reservoir(150, **SETTINGS | {"leak_rate": "uniform"}, activation=["tanh", "sigmoid", "sin", "relu"]),
    ],
    ids=["plain", "deep", "mixed"],
)
def test_twenty_closed_loop_steps_of_lorenz(architecture, tmp_path):
    series = datasets.lorenz(2300)
    model = ESNForecaster(architecture, readout=Readout(1e-6), washout=100).fit(series[:2000])
    compiled = Compiled(model, tmp_path)
    assert compiled.main() == 0
    compiled.call("reset")
    assert compiled.call("observe", 300, series[2000:], None, None) == 0
    close(compiled.forecast(20, 3), model.forecast(20, history=series[2000:]))


@pytest.mark.parametrize("name", [name for name in REGRESSORS if name not in ("plain", "deep")])
def test_regressors(name, tmp_path):
    model = regressor(REGRESSORS[name]).fit(SERIES, TARGETS)
    assert (model.model_.members[0].starter_steps > 0) == (name == "starter")
    compiled = Compiled(model, tmp_path)
    statuses, outputs = compiled.steps(SERIES, 2)
    assert (compiled.main(), any(statuses)) == (0, False)
    close(outputs, model.predict(SERIES))


@pytest.mark.parametrize("name", ["nvar", "partial", "shared", "independent"])
def test_forecasters(name, tmp_path):
    model = forecaster(FORECASTERS[name]).fit(SERIES)
    compiled, history = Compiled(model, tmp_path), SERIES[:50].copy()
    if name == "partial":
        history[:, [1, 3]] = np.nan
    compiled.call("resume")
    close(compiled.forecast(20, 4), model.forecast(20))
    compiled.call("reset")
    for earlier, row in enumerate(history):
        assert compiled.call("observe", 1, row, None, None) == 0
        assert compiled.call("forecast", 1, np.zeros(4), None, None) == (-3 if earlier < model.washout_ else 0)
    close(compiled.forecast(20, 4), model.forecast(20, history=history))
    assert compiled.main() == 0


def test_an_ensemble_with_a_stride_covariates_and_parameters(tmp_path):
    model = forecaster(FORECASTERS["plain"], stride=3, ensemble=2, difference=[1])
    model.fit([SERIES, -SERIES], [TARGETS, TARGETS], parameters=[1.0, 2.0])
    compiled = Compiled(model, tmp_path)
    compiled.call("reset")
    assert compiled.call("observe", 59, SERIES, TARGETS, [1.5]) == -1
    assert compiled.call("observe", 60, SERIES, None, [1.5]) == -1
    assert compiled.call("observe", 60, SERIES, TARGETS, [1.5]) == 0
    wanted = model.forecast(20, history=SERIES[:60], X_history=TARGETS[:60], X_future=TARGETS[60:80], parameters=1.5)
    close(compiled.forecast(20, 4, TARGETS[60:80], [1.5]), wanted)
    assert compiled.main() == 0


def test_members_that_differ(tmp_path):
    model = ESNRegressor(Reservoir(12), search=Search(3, seeds=3, combine="mean")).fit(SERIES, TARGETS)
    close(Compiled(model, tmp_path).steps(SERIES, 2)[1], model.predict(SERIES))


@pytest.mark.parametrize(
    ("options", "precision"),
    [
        ({"representation": "last+mean+spread+max+min+change+thirds", "ensemble": 2}, "double"),
        ({"representation": "max+activity+model", "bidirectional": True, "washout": 2}, "double"),
        ({"representation": "thirds+model+change"}, "float"),
        ({"representation": "activity"}, "float"),
    ],
)
def test_sequence_classifiers(options, precision, tmp_path):
    model = ESNClassifier(reservoir(), readout=Readout(1.0), temperature=0.3, **options).fit(SEQUENCES, LABELS)
    compiled = Compiled(model, tmp_path, precision=precision)
    chances = np.zeros((len(SEQUENCES), 3), compiled.dtype)
    found = [compiled.call("classify", len(rows), rows, out) for rows, out in zip(SEQUENCES, chances, strict=True)]
    assert_array_equal(found, model.predict(SEQUENCES))
    close(chances, model.predict_proba(SEQUENCES), 1e-8 if precision == "double" else 1e-4)
    assert (compiled.main(), compiled.call("classify", 0, SERIES, None)) == (0, -1)


def test_a_classifier_of_steps(tmp_path):
    model = ESNClassifier(reservoir(), ensemble=2).fit(SERIES, (TARGETS[:, 0] > 0).astype(int))
    compiled = Compiled(model, tmp_path)
    found, chances = compiled.steps(SERIES, 2)
    assert_array_equal(found, model.predict(SERIES))
    close(chances, model.predict_proba(SERIES))
    assert compiled.main() == 0


def test_a_bad_sample_leaves_the_state_and_divergence_is_reported(tmp_path):
    model = regressor(REGRESSORS["feedback"]).fit(SERIES, TARGETS)
    compiled = Compiled(model, tmp_path)
    statuses, outputs = compiled.steps([*SERIES[:5], [0, np.nan, 0, 0], *SERIES[5:9], [1e12] * 4], 2)
    assert statuses == [0] * 5 + [-1] + [0] * 4 + [-2]
    close(outputs[6:10], model.predict(SERIES)[5:9])


def test_float_is_as_accurate_as_promised_or_refused(tmp_path):
    series = datasets.lorenz(2000)
    model = ESNForecaster(Reservoir(100, **SETTINGS), readout=Readout(1e-2), washout=100).fit(series)
    compiled = Compiled(model, tmp_path, precision="float")
    compiled.call("resume")
    error = (np.abs(compiled.forecast(20, 3) - model.forecast(20)) / series.std(axis=0)).max()
    assert (compiled.main(), 0 < error < 2 * compiled.export.error < 2e-3) == (0, True)
    delicate = ESNForecaster(Reservoir(100, **SETTINGS | {"input_scaling": 0.02}), readout=Readout(1e-20), washout=100)
    for refused in (delicate.fit(series), model.fit(series + 1e7)):
        with pytest.raises(ValueError, match="In float this model would lose its accuracy"):
            Compiled(refused, tmp_path, "other.c", precision="float")
    assert not list(tmp_path.glob("other*"))


@pytest.mark.parametrize("options", [{}, {"stride": 2, "difference": True, "ensemble": 2}])
def test_a_federated_forecaster_has_nothing_to_resume_from(options, tmp_path):
    series = datasets.lorenz(1200)
    estimator = ESNForecaster(Reservoir(30, **SETTINGS), readout=Readout(1e-4), washout=30, **options)
    model = federated.fit(estimator, [series[:600], series[600:]])
    compiled = Compiled(model, tmp_path)
    assert not any("resume" in path.read_text() for path in (compiled.export.source, compiled.export.header))
    assert compiled.main() == 0
    compiled.call("reset")
    assert compiled.call("observe", 100, series[:100], None, None) == 0
    close(compiled.forecast(10, 3), model.forecast(10, history=series[:100]))
    (folder := tmp_path / "real").mkdir()
    assert Compiled(model, folder, sample=series[: 201 if options else 25]).main() == 0
