import numpy as np
import pytest
from variants import FORECASTERS, SERIES, TARGETS, forecaster

from millpond import NVAR, ESNForecaster, Readout, Reservoir, analysis, datasets


def test_henon_map_has_its_published_exponents_and_exact_contraction():
    x = [0.1, 0.1]
    for _ in range(600):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    model = ESNForecaster(NVAR(2, 2), readout=Readout(1e-14), washout=100).fit(np.array(x))
    exponents = analysis.lyapunov_spectrum(model, 2, horizon=3000)
    assert exponents[0] == pytest.approx(0.419, abs=0.02)
    assert exponents.sum() == pytest.approx(np.log(0.3), abs=2e-3)
    assert analysis.kaplan_yorke_dimension(exponents) == pytest.approx(1.258, abs=0.01)


def test_lorenz_exponents_in_physical_time():
    reservoir = Reservoir(100, spectral_radius=0.1, input_scaling=0.15, leak_rate=1.0)
    model = ESNForecaster(reservoir, readout=Readout(1e-14), washout=100).fit(datasets.lorenz(4000))
    exponents = analysis.lyapunov_spectrum(model, dt=0.02, horizon=8000)
    np.testing.assert_allclose(exponents[:2], [0.906, 0], atol=0.06)


@pytest.mark.parametrize("name", ["plain", "independent", "partial"])
def test_at_a_fixed_point_the_exponents_are_the_jacobians_eigenvalues(name):
    architecture, _, options = FORECASTERS[name]
    model = forecaster((architecture, {"ridge": 1e3}, options | {"difference": False}), stride=2).fit(SERIES)
    settled = np.vstack([SERIES, model.forecast(400)])
    moduli = np.sort(np.abs(np.linalg.eigvals(analysis.jacobians(model, settled).closed_loop)))[::-1]
    exponents = analysis.lyapunov_spectrum(model, 3, dt=0.25, horizon=1000, history=settled)
    np.testing.assert_allclose(exponents, np.log(moduli[:3]) / 0.5, atol=0.02)


def test_covariates_set_the_horizon_and_are_required():
    model = forecaster(FORECASTERS["plain"]).fit(SERIES, TARGETS)
    assert np.isfinite(analysis.lyapunov_spectrum(model, X_future=TARGETS)).all()
    with pytest.raises(ValueError, match="X_future"):
        analysis.lyapunov_spectrum(model)


def test_kaplan_yorke_dimension():
    assert analysis.kaplan_yorke_dimension([0, -14.57, 0.906]) == pytest.approx(2.062, abs=1e-3)
    assert analysis.kaplan_yorke_dimension([-1, -2]) == 0
    assert analysis.kaplan_yorke_dimension([1, -np.inf]) == 1
    with pytest.raises(ValueError, match="larger count"):
        analysis.kaplan_yorke_dimension([0.9, 0])
