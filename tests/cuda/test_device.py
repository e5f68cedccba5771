import sys

import numpy as np
import pytest
from variants import CALLABLE, FORECASTERS, SERIES, TARGETS, forecaster, regressor, reservoir

from millpond import ESNClassifier, OnlineReadout, Range, Readout, Search, TooLargeError, Validation, load
from millpond.training.ridge import RidgePath, solve
from millpond.training.statistics import Statistics, merged

X, Y = SERIES[:24], TARGETS[:24]
SMALL = (reservoir(4), {}, {})


@pytest.mark.parametrize("solver", ["auto", "qr"])
@pytest.mark.parametrize("name", ["plain", "shared", "independent"])
def test_a_forecaster_fits_and_forecasts_as_on_the_processor(gpu, monkeypatch, name, solver):
    monkeypatch.setattr(gpu, "block_values", 200)  # Several blocks of rows.
    variant = (SMALL[0], {"solver": solver}, FORECASTERS[name][2])
    expected, model = (forecaster(variant, device=device).fit(X) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-10)
    np.testing.assert_allclose(model.forecast(3, history=X[:7]), expected.forecast(3, history=X[:7]), atol=1e-10)


@pytest.mark.parametrize("gap", [1.0, np.nan])
def test_weights_noise_and_missing_targets(gpu, gap):
    y, weights = Y.copy(), np.linspace(0, 2, len(X))
    y[10:14, 0] = gap
    expected, model = (regressor(SMALL, noise=0.1, device=device).fit(X, y, weights) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(model.predict(X[:5]), expected.predict(X[:5]), atol=1e-10)


def test_a_search_makes_the_same_choice(gpu):
    search = Search(evaluations=2, validation=Validation("k_fold", folds=2))
    variant = (reservoir(3, leak_rate=Range(0.3, 1)), {"ridge": [1e-3, 1.0]}, {"soft_start": False, "feedback": False})
    expected, model = (regressor(variant, search=search, device=device).fit(X, Y) for device in ("cpu", "cuda"))
    assert model.validation_score_ == pytest.approx(expected.validation_score_)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-9)


def test_training_goes_on_in_pieces_on_either_device(gpu):
    expected, model = (regressor(SMALL, device=device).fit(X[:16], Y[:16]) for device in ("cpu", "cuda"))
    for device, rows in (("cuda", np.s_[16:20]), ("cpu", np.s_[20:])):
        expected.partial_fit(X[rows], Y[rows])
        model.set_params(device=device).partial_fit(X[rows], Y[rows]).solve()
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-10)
    with pytest.raises(ValueError, match="row by row"):
        model.clone().set_params(readout=OnlineReadout(), device="cuda").fit(X, Y)


def test_a_classifier(gpu):
    data, options = SERIES[:24].reshape(6, 4, 4), {"representation": "mean", "bidirectional": False, "temperature": 1}
    expected, model = (
        ESNClassifier(reservoir(3), readout=Readout(0.1), device=device, **options).fit(data, list("ababab"))
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(model.predict_proba(data[:2]), expected.predict_proba(data[:2]), atol=1e-10)


def test_the_factorisation_keeps_what_normal_equations_would_lose(gpu):
    rows = np.vander(np.linspace(-1, 1, 300), 22, increasing=True)
    targets = np.column_stack([np.sin(3 * rows[:, 1]), np.random.default_rng(0).normal(size=300)])
    with gpu.in_use():
        parts = [Statistics.empty(22, 2) for _ in range(2)]
        for part, chosen in zip(parts, (np.s_[:1], np.s_[1:]), strict=True):
            part.add(rows[chosen], targets[chosen])
        statistics = merged(parts)
        solutions = solve(statistics, 1e-24), RidgePath(statistics).weights([1e-24])[0]
    exact, residuals = np.linalg.lstsq(rows, targets, rcond=0)[:2]
    np.testing.assert_allclose(statistics.complete.residual, residuals, atol=1e-6)
    for weights in solutions:
        np.testing.assert_allclose(rows @ weights[0], rows @ exact[:, 0], atol=1e-12)


def test_models_move_between_devices(gpu, tmp_path):
    model = forecaster(SMALL).fit(X)
    expected = model.forecast(3)
    model.set_params(device="cuda").save(tmp_path / "model.esn")
    loaded = load(tmp_path / "model.esn")
    assert loaded.device == "cuda"
    np.testing.assert_allclose(loaded.forecast(3), expected, atol=1e-12)
    np.testing.assert_array_equal(loaded.set_params(device="cpu").forecast(3), expected)


def test_what_cannot_run_is_refused(gpu, monkeypatch):
    with pytest.raises(ValueError, match="Python function"):
        regressor(CALLABLE, device="cuda").fit(X, Y)
    with pytest.raises(ValueError, match="device must be one of 'cpu', 'cuda'"):
        regressor(SMALL, device="gpu").fit(X, Y)

    def exhausted(*arguments):
        raise sys.modules["torch"].OutOfMemoryError

    monkeypatch.setattr(gpu, "empty", exhausted)
    with pytest.raises(TooLargeError, match="GPU has too little"):
        regressor(SMALL, device="cuda").fit(X, Y)


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(ModuleNotFoundError, match=r"\.\[cuda\]"):
        regressor(SMALL, device="cuda").fit(X, Y)


def test_without_a_gpu_the_error_says_why(gpu, monkeypatch):
    monkeypatch.setattr("millpond.cuda.gpu.SIMULATED", False)
    monkeypatch.setattr("millpond.cuda.device.open_device", type(gpu))
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    for version, cause in ((None, "built without CUDA"), ("13.0", "finds none")):
        monkeypatch.setattr("torch.version.cuda", version)
        with pytest.raises(RuntimeError, match=f"needs an NVIDIA GPU.*{cause}"):
            regressor(SMALL, device="cuda").fit(X, Y)
