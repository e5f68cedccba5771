import numpy as np
import pandas as pd
import pytest
from table_samples import dated

from millpond import (
    Choice,
    Deep,
    ESNClassifier,
    ESNForecaster,
    Readout,
    Reservoir,
    ReservoirTransformer,
    Search,
    datasets,
    plot,
)

pytest.importorskip("matplotlib")
SERIES = datasets.lorenz(400)


@pytest.fixture(scope="module")
def model():
    layers = Deep(2, units=15, spectral_radius=[0.3, 0.7], leak_rate=1.0, activation=Choice("tanh", "sin"))
    return ESNForecaster(layers, search=Search(4, validation="k_fold", stability=False)).fit(SERIES)


def test_a_forecast_is_drawn_after_its_history_inside_its_intervals():
    history = pd.concat([dated(np.arange(30.0) + k, shop=shop) for k, shop in enumerate(["$a$", "b"])])
    ahead = dated([31.0, 32], start="2021-03-31", y_lo_80=[29.0, 28], y_hi_80=[33.0, 36])
    (axis,) = plot.forecast(history, ahead.assign(shop="b")).axes
    past, future = axis.lines
    assert axis.get_title("left") == "b · y"
    assert (past.get_ydata().tolist(), future.get_ydata().tolist()) == (list(range(1, 31)), [31, 32])
    assert future.get_xdata()[0] - past.get_xdata()[-1] == np.timedelta64(1, "D")
    assert set(axis.collections[0].get_paths()[0].vertices[:, 1]) == {28, 29, 33, 36}


def test_arrays_get_a_panel_per_channel():
    axes = plot.forecast(np.zeros((50, 3)), np.ones((5, 3))).axes
    assert [axis.lines[1].get_xdata().tolist() for axis in axes] == [[50, 51, 52, 53, 54]] * 3


def test_the_truth_lies_on_the_forecasts_rows():
    (axis,) = plot.forecast(np.zeros(50), np.ones(2), truth=np.array([7.0, 8]), names=["load"]).axes
    assert (axis.get_title("left"), axis.lines[2].get_xydata().tolist()) == ("load", [[50, 7], [51, 8]])


def test_a_field_and_its_error_share_a_scale():
    truth, forecast, error = (axis.images[0] for axis in plot.field(SERIES, SERIES + 2, dt=0.5).axes[:3])
    np.testing.assert_allclose(error.get_array(), np.full((3, 400), 2))
    assert truth.get_clim() == forecast.get_clim()
    assert np.ptp(error.get_clim()) == pytest.approx(np.ptp(truth.get_clim()))
    assert truth.get_extent()[1] == 200
    with pytest.raises(ValueError, match="shape"):
        plot.field(SERIES, SERIES[1:])


def test_an_attractor_uses_channels_or_delays():
    _, second = plot.attractor(SERIES, 2 * SERIES).axes
    np.testing.assert_array_equal(second.lines[0].get_data_3d(), 2 * SERIES.T)
    delayed = plot.attractor(np.arange(6), delay=2).axes[0].lines[0]
    np.testing.assert_array_equal(delayed.get_data_3d(), [[4, 5], [2, 3], [0, 1]])
    assert plot.attractor(SERIES[:, :2]).axes[0].name == "rectilinear"


def test_the_states_are_those_of_the_transformer(model):
    transformer = ReservoirTransformer(Reservoir(20)).fit(SERIES)
    image = plot.states(transformer, SERIES, rows=30).axes[1].images[0].get_array()
    np.testing.assert_allclose(image.T, transformer.transform(SERIES[:30]))
    assert plot.states(model, SERIES).axes[1].images[0].get_array().shape == (30, 400)


def test_each_layers_spectrum_reaches_its_radius(model):
    radii = [np.hypot(*points.get_offsets().T).max() for points in plot.spectrum(model).axes[0].collections]
    assert radii == pytest.approx([0.3, 0.7])


def test_every_trial_is_drawn_against_each_setting_that_varied(model):
    axes = plot.search(model).axes
    assert {"evaluation", "activation", "input scaling"} <= {axis.get_xlabel() for axis in axes}
    for axis in axes:
        scores = np.concatenate([points.get_offsets()[:, 1] for points in axis.collections])
        assert sorted(scores) == sorted(trial["score"] for trial in model.trials_)


def test_folds_are_drawn_where_they_lie(model):
    runs = plot.folds(model).axes[0].collections[1::2]
    edges = [bars.get_paths()[0].get_extents().intervalx.tolist() for bars in runs]
    assert edges == [[fold.runs[0].start, fold.runs[0].stop] for fold in model.folds_]


@pytest.mark.parametrize("draw", [plot.search, plot.folds])
def test_a_model_with_nothing_to_show_says_so(draw):
    fixed = ESNForecaster(Reservoir(5, spectral_radius=0.5, input_scaling=1, leak_rate=1), readout=Readout(1.0))
    with pytest.raises(ValueError, match="not fitted"):
        draw(fixed)
    with pytest.raises(ValueError, match="nothing left to choose"):
        draw(fixed.fit(SERIES))


def test_a_classifier_shows_its_search_and_has_no_folds():
    model = ESNClassifier(Reservoir(10), search=Search(4)).fit(SERIES.reshape(20, 20, 3), np.arange(20) % 2)
    assert sum(len(dots.get_offsets()) for dots in plot.search(model).axes[0].collections) == len(model.trials_)
    with pytest.raises(ValueError, match="keeps folds"):
        plot.folds(model)


def test_a_forecast_of_a_labelled_field_is_drawn():
    field = pytest.importorskip("xarray").DataArray(SERIES, dims=("time", "site"))
    assert (plot.forecast(field[:390], field[390:]).axes[2].lines[1].get_ydata() == SERIES[390:, 2]).all()


def test_frames_are_matched_by_name():
    truth = pd.DataFrame(SERIES, columns=["x", "y", r"$\z$"])
    reordered = truth.iloc[:, ::-1]
    assert not plot.field(truth, reordered).axes[2].images[0].get_array().any()
    figure = plot.attractor(truth, reordered)
    assert (np.transpose(figure.axes[1].lines[0].get_data_3d()) == SERIES).all()
    assert figure.axes[1].get_xlabel() == "x"
    figure.draw_without_rendering()
