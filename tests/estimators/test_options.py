"""Every option changes the result, and a bad value gets an error that names it."""

import cases
import numpy as np
import pytest
from cases import layer, responses, waves
from scipy import sparse

from millpond import NVAR, Deep, LeakRates, Patches, Range, Reservoir, ReservoirTransformer, TooLargeError, Wide

X = waves(120, 4)
SHARED = {
    "reservoir__units": 21,
    "reservoir__spectral_radius": 0.2,
    "reservoir__input_scaling": [0.4, 0.4, 0.4, 0.1],
    "reservoir__leak_rate": 0.3,
    "reservoir__bias_scaling": 0.1,
    "reservoir__connections": 3,
    "reservoir__density": 0.1,
    "reservoir__topology": "ring",
    "reservoir__distribution": "normal",
    "reservoir__weights": np.eye(20),
    "reservoir__input_weights": "sparse",
    "reservoir__bias": np.ones(20),
    "reservoir__activation": "sin",
    "reservoir__input_activation": "tanh",
    "reservoir__state_activation": "relu",
    "reservoir__pca": 2,
    "readout__ridge": 1.0,
    "readout__skip": False,
    "readout__squares": "append",
    "readout__intercept": False,
    "readout__increments": True,
    "readout__activation": "relu",
    "washout": 30,
    "normalize": "range",
    "noise": 0.1,
    "ensemble": 2,
    "dtype": "float32",
    "random_state": 1,
}


def predict(**options):
    return cases.regressor(**options).fit(X, responses(X)).predict(X)


def forecast(**options):
    return cases.forecaster(**options).fit(X).forecast(6)


@pytest.mark.parametrize(
    ("run", "name", "value"),
    [
        *((run, name, value) for run in (predict, forecast) for name, value in SHARED.items()),
        (predict, "feedback", True),
        (predict, "soft_start", True),
        (forecast, "observed", [0]),
        (forecast, "stride", 2),
        (forecast, "difference", True),
        (forecast, "patches", Patches(2, 1)),
    ],
)
def test_an_option_changes_the_result(run, name, value):
    assert np.abs(run(**{name: value}) - run()).max() > 1e-9


def test_every_option_of_a_description_is_listed_above():
    options = {name for name in cases.regressor().get_params() if "__" in name}
    assert options - SHARED.keys() == {"reservoir__parameter_scaling", "readout__solver"}  # These have their own tests.


@pytest.mark.parametrize("run", [predict, forecast])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("reservoir__units", value) for value in (0, 2.5, "big", True, 10**12)),
        *(("reservoir__leak_rate", value) for value in (0, 1.5, np.nan, "fast", [0.5] * 3, [2.0] * 20, None)),
        ("reservoir__leak_rate", LeakRates(low=0.9, high=0.5)),
        *(("reservoir__spectral_radius", value) for value in (-1, np.inf, [0.5, 0.9], None)),
        *(("reservoir__input_scaling", value) for value in (-1, [1, 2], "large", ["a"] * 4)),
        ("reservoir__bias_scaling", np.nan),
        ("reservoir__connections", 0),
        ("reservoir__density", 1.5),
        *(("reservoir__topology", value) for value in ("star", np.ones((3, 3)), None)),
        ("reservoir__distribution", "cauchy"),
        *(("reservoir__weights", value) for value in (np.ones((20, 3)), np.full((20, 20), np.nan), 1j * np.eye(20))),
        *(("reservoir__weights", value) for value in ("ring", sparse.eye_array(3), 0.5)),
        *(("reservoir__input_weights", value) for value in ("full", np.ones((4, 20)))),
        ("reservoir__bias", np.ones(3)),
        *(("reservoir__activation", value) for value in ("swish", ["tanh", "swish"], [], np.sum, None)),
        ("reservoir__pca", 5),
        *(("readout__ridge", value) for value in (-1, np.nan, "small", [-1.0], None)),
        ("readout__skip", "inputs"),
        ("readout__squares", True),
        ("readout__intercept", "no"),
        ("readout__increments", "no"),
        ("readout__activation", "softmax"),
        ("readout__solver", "svd"),
        *(("washout", value) for value in (-1, 0.5, 500, Range(1, 9))),
        ("normalize", "minmax"),
        ("noise", -0.1),
        ("ensemble", 0),
        *(("dtype", value) for value in ("float16", "single precision")),
        *(("n_jobs", value) for value in (0, "all")),
        *(("random_state", value) for value in (-1, "seed")),
        *((name, 100) for name in ("reservoir", "readout", "search")),
    ],
    ids=lambda value: getattr(value, "__name__", str(value))[:30],
)
def test_a_bad_value_is_refused_by_name(run, name, value):
    with pytest.raises((ValueError, TypeError), match=name.split("__")[-1]):
        run(**{name: value})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reservoir": Deep(3, units=[5, 5])}, "3 parts, but units lists 2"),
        ({"reservoir": Deep([])}, "at least one part"),
        ({"reservoir": Wide([layer(), 5])}, "part of a Wide"),
        ({"reservoir": Deep([NVAR(), layer()])}, "NVAR reads the data"),
        ({"reservoir": Deep([layer(), NVAR()])}, "NVAR reads the data"),
        ({"reservoir": Deep([layer(), layer(pca=1)])}, "pca applies only"),
        ({"reservoir": [layer(), layer()]}, r"use Deep"),
        ({"reservoir": Reservoir(leak_rate=(0.1, 0.9))}, "one per unit, so give units"),
        ({"reservoir": Reservoir}, "reservoir must be"),
        ({"reservoir": NVAR(delays=0)}, "delays"),
        ({"readout__activation": "tanh", "readout__increments": True}, "cannot be combined"),
        ({"observed": [7]}, "observed must list"),
        ({"observed": [0], "difference": [1]}, "Only observed"),
        ({"difference": "yes"}, "difference must list"),
        ({"stride": 0}, "stride"),
        ({"stride": 100}, "Too few rows"),
        ({"patches": 4}, "patches must be"),
        ({"patches": Patches(3, 0)}, r"these do: \[1, 2, 4\]"),
        ({"patches": Patches(2, 1), "observed": [0]}, "neither observed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_structure_that_cannot_work_is_refused_with_the_reason(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        forecast(**options)


@pytest.mark.parametrize("reservoir", [layer(5_000_000), Reservoir(5_000_000), NVAR(50, 10), NVAR(30, 3)])
def test_a_model_too_big_for_memory_is_refused(reservoir):
    with pytest.raises(TooLargeError, match=r"GB|limit"):
        forecast(reservoir=reservoir)


def test_a_transformer_has_nothing_to_search_with():
    with pytest.raises(ValueError, match="spectral_radius"):
        ReservoirTransformer(layer(spectral_radius=Range(0.1, 1))).fit(X)
