import cases
import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import layer, waves
from numpy.testing import assert_allclose, assert_array_equal

from millpond import federated, load

SERIES = [waves(), 2 * waves()]
TABLE = pd.DataFrame({"rho": [1.0, 2.0], "beta": [7.0, 3.0]}, index=["first", "second"])
BACKWARDS = {"beta": 5.0, "rho": 1.5}


def unfitted():
    return cases.forecaster(layer(parameter_scaling=0.5), readout__ridge=1e-2)


def forecast(model, parameters):
    return model.forecast(3, history=waves(), parameters=parameters)


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.to_dict("list"),
        pl.DataFrame(TABLE.to_dict("list")),
        [TABLE.iloc[0], {"beta": 3, "rho": 2}],
    ],
)
def test_names_are_matched_in_any_order_and_survive_the_file(table, tmp_path):
    unfitted().fit(SERIES, parameters=table).save(tmp_path / "m")
    model, wanted = load(tmp_path / "m"), forecast(unfitted().fit(SERIES, parameters=TABLE.to_numpy()), [1.5, 5])
    for given in (BACKWARDS, [BACKWARDS], pd.Series(BACKWARDS), pd.DataFrame([BACKWARDS]), [1.5, 5]):
        assert_array_equal(forecast(model, given), wanted)
    assert_array_equal(model.forecast(3, parameters=TABLE[["beta", "rho"]]), model.forecast(3))
    assert_array_equal(model.forecast(3, parameters=pd.Series(BACKWARDS)), model.forecast(3, parameters=[1.5, 5]))
    assert model.stream(parameters=BACKWARDS).parameters.tolist() == [[1.5, 5]]


@pytest.mark.parametrize("given", [{"rho": 1}, {"rho": 1, "sigma": 2}, BACKWARDS | {"sigma": 2}])
def test_other_names_are_refused(given):
    with pytest.raises(ValueError, match=r"fitted with \['rho', 'beta'\]"):
        forecast(unfitted().fit(SERIES, parameters=TABLE), given)


def test_a_column_is_one_parameter_whatever_its_index():
    model = unfitted().fit(SERIES, parameters=TABLE["rho"])
    for given in ({"rho": 2}, pd.Series({"rho": 2}), TABLE["rho"][1:], pl.Series("rho", [2])):
        assert_array_equal(forecast(model, given), forecast(model, 2))
    with pytest.raises(ValueError, match="fitted with"):
        model.forecast(3, parameters=TABLE["beta"])


def test_pieces_and_owners_may_list_the_names_in_their_own_order():
    rows, forecasts = TABLE.to_dict("records"), []
    for second in (rows[1], dict(reversed(rows[1].items()))):
        pieces = unfitted().partial_fit(SERIES[0][:50], parameters=rows[0])
        pieces.partial_fit(SERIES[1], parameters=second, new_sequence=True)
        owners = [{"y": SERIES[0], "parameters": rows[0]}, {"y": SERIES[1], "parameters": second}]
        forecasts.append([forecast(model, BACKWARDS) for model in (pieces, federated.fit(unfitted(), owners))])
    assert np.isfinite(forecasts).all()
    assert_allclose(*forecasts)
