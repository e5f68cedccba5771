import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from stored_cases import forecaster, mapping, regressor, waves

from millpond import Patches, load
from millpond.estimators import fields, sources

xarray = pytest.importorskip("xarray")

TIMES = pd.date_range("2020-01-01", periods=605, freq="6h")


@pytest.fixture
def field():
    coords = {"time": TIMES[:600], "lat": ("lat", [10.0, 20.0], {"units": "degrees"}), "lon": list("abcd"), "level": 5}
    return xarray.DataArray(waves(600, 8).reshape(600, 2, 4), coords, ("time", "lat", "lon"), "heat", {"units": "K"})


def test_a_forecast_keeps_its_coordinates_through_a_file(field, tmp_path):
    forecaster().fit(field).save(tmp_path / "m.esn")
    values = forecaster().fit(field.values.reshape(600, 8)).forecast(5).reshape(5, 2, 4)
    expected = field[:5].assign_coords(time=TIMES[600:]).copy(data=values)
    xarray.testing.assert_identical(load(tmp_path / "m.esn").forecast(5), expected)


@pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")
@pytest.mark.parametrize("chunks", [None, {}])
@pytest.mark.parametrize("order", [("time", "lat", "lon"), ("lat", "lon", "time")])
def test_a_zarr_field_in_patches(field, chunks, order, tmp_path, monkeypatch):
    for module in (sources, fields):
        monkeypatch.setattr(module, "SMALL_BYTES", 0)
    field.transpose(*order).chunk(time=250).to_zarr(tmp_path / "f.zarr")
    model = forecaster(patches=Patches((1, 2), (0, 1)))
    forecast = model.fit(xarray.open_zarr(tmp_path / "f.zarr", chunks=chunks)["heat"]).forecast(5)
    assert forecast.dims == ("time", "lat", "lon")
    assert forecast.indexes["time"].equals(TIMES[600:])
    assert_allclose(forecast, model.fit(field.values).forecast(5), atol=1e-8)


def test_a_climate_models_calendar_is_continued(field):
    pytest.importorskip("cftime")
    days = xarray.date_range("2000-01-01", periods=605, calendar="360_day", use_cftime=True)
    assert forecaster().fit(field.assign_coords(time=days[:600])).forecast(5).indexes["time"].equals(days[600:])


def test_a_dataset_comes_back_as_one(field):
    dataset = xarray.Dataset({"u": field, "v": (field**2).assign_attrs(units="K2")})
    forecast = forecaster().fit(dataset).forecast(3, history=dataset.isel(time=slice(100)))
    assert (list(forecast), forecast.v.units, forecast.u.shape) == (["u", "v"], "K2", (3, 2, 4))
    assert forecast.indexes["time"].equals(TIMES[100:103])
    assert_allclose(forecast.v, dataset.v[100:103], rtol=0.1)
    with pytest.raises(ValueError, match="same dimensions"):
        forecaster().fit(dataset.assign(mask=field[0]))


def test_a_dimension_before_time_is_a_stack(field):
    forecast = forecaster().fit(field.transpose("lat", "time", "lon")).forecast(4)
    assert forecast.lat.values.tolist() == [10, 20]
    assert_allclose(forecast, forecaster().fit(field.values.swapaxes(0, 1)).forecast(4))


@pytest.mark.parametrize("reorder", [lambda f: f.transpose("time", "lon", "lat"), lambda f: f.isel(lat=[1, 0])])
def test_a_history_in_another_order_is_refused(field, reorder):
    with pytest.raises(ValueError, match=r"history has its .* in the order"):
        forecaster().fit(field).forecast(3, history=reorder(field))


def test_a_regressor_labels_its_outputs_with_the_inputs_times():
    X, y = (xarray.DataArray(each, {"time": TIMES[:600], "c": ["a", "b"]}) for each in mapping(600))
    predicted = regressor().fit(X, y.assign_coords(c=["p", "q"])).predict(X[100:200])
    assert predicted.c.values.tolist() == ["p", "q"]
    assert predicted.indexes["time"].equals(TIMES[100:200])
    assert np.array_equal(predicted, regressor().fit(X.values, y.values).predict(X.values[100:200]))
