import math

import numpy as np
import pytest
from builder_cases import FIXED, SMALL, declared, outlined, random_settings

from millpond import TooLargeError
from millpond.builder import panels
from millpond.builder.outline import outline
from millpond.builder.panels import tiles
from millpond.builder.sources import script
from millpond.training.rows import Regression
from millpond.tuning.validator import Validator


@pytest.fixture
def witnessed(monkeypatch):
    """Records each validator that scores a candidate, and each regression that is run."""
    seen = {"validators": [], "regressions": []}
    for cls, method, name in ((Validator, "evaluate", "validators"), (Regression, "reduce", "regressions")):
        original = getattr(cls, method)

        def spy(self, *arguments, original=original, name=name, **options):
            seen[name].append(self)
            return original(self, *arguments, **options)

        monkeypatch.setattr(cls, method, spy)
    return seen


def check_against_training(query, witnessed):
    setup, planned = outlined(**query)
    namespace = {}
    assert all(panels.draw(setup, planned).values())
    exec(script(setup.source, setup.model), namespace)
    model = namespace["model"]
    assert namespace["forecast"].shape == namespace["truth"].shape
    assert repr(model) == repr(setup.model.make())
    assert np.array_equal(np.reshape(namespace["series"], -1), np.reshape(setup.source.load(), -1))
    assert planned.plan.folds == model.folds_

    regression, trials = witnessed["regressions"][-1], model.trials_
    searched = [trial for trial in trials if trial["stage"] != "final"] or trials
    # The search's validators come after any that judged drift; each seed's first evaluation is of the search.
    runs = sum(len(fold.runs) for fold in witnessed["validators"][-len(trials)].folds) if trials else 0
    settings = {name for trial in searched for name in trial} - {"seed", "stage", "units", "ridge", "score", "stable"}
    factors = [factor for each in regression.statistics()[0] for factor in each.factors()]
    actual = {
        "washout": model.washout_,
        "training": np.count_nonzero(regression.labels == 0),
        "validation": max((len(run) for fold in model.folds_ for run in fold.runs), default=0),
        "rows": sum(factor.rows for factor in factors),
        "weights": model.metadata()["trained_weights"],
        "dimensions": len(settings - {"noise"}) + any(trial["stage"] == "widening" for trial in trials),
        "budget": len(searched),
        "runs": runs,
        "all_runs": runs * len(searched),
        "memory": sum(factor.triangle.nbytes + factor.projected.nbytes for factor in factors),
    }
    counted = tiles.count(planned)
    assert counted.keys() == actual.keys()
    for name, tile in counted.items():
        assert tile.low <= actual[name] <= tile.high, name
    if query.get("units") and query.get("washout", "") != "" and query.get("noise", "") != "":
        assert all(tile.low == tile.high for tile in counted.values())


@pytest.mark.parametrize("seed", range(50))
def test_the_code_runs_and_training_does_what_the_page_says(seed, witnessed):
    check_against_training(random_settings(seed), witnessed)


@pytest.mark.parametrize(
    "query",
    [
        {"rows": 30_000, "evaluations": 2, "noise": 0, "washout": 50},
        {"system": "mackey_glass", "dt": 0.01, "rows": 150},
    ],
    ids=["sampled", "drifting"],
)
def test_long_and_drifting_records(query, witnessed):
    check_against_training(SMALL | {"evaluations": 2} | query, witnessed)


def test_measuring_settles_the_washout_of_a_fixed_reservoir():
    setup, measured = outlined(**SMALL | FIXED | {"spectral_radius": 0.2})
    quick = outline(setup, measure=False)
    assert (quick.awaits_data, quick.washout_is_bound) == (True, True)
    assert (measured.awaits_data, measured.washout_is_bound) == (False, False)
    assert measured.washout < quick.washout
    assert tiles.count(quick)["training"].high == math.inf


@pytest.mark.parametrize(
    ("query", "error", "message"),
    [
        ({"units": 5000, "layers": 2}, TooLargeError, "stops at 400 MB"),
        ({"system": "lorenz96", "sites": 512, "rows": 200_000}, TooLargeError, "20,000,000 values"),
        ({"rows": 100, "washout": 100}, ValueError, "Too few rows"),
        ({"strategy": "k_fold", "length": 5000}, ValueError, "fewer or shorter folds"),
        ({"leak_rate_is": "fixed", "leak_rate": 0}, ValueError, "leak_rate"),
        ({"ridge_is": "range", "ridge_low": 5}, ValueError, "Range's high"),
    ],
)
def test_what_cannot_train_is_refused_at_once(query, error, message):
    with pytest.raises(error, match=message):
        outline(declared(**query)[1], measure=False)
