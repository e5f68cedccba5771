"""Settings of the builder, as the page's address would hold them."""

import numpy as np
import pytest

pytest.importorskip("latex2mathml")

from millpond.builder.controls import read_controls
from millpond.builder.form import Form
from millpond.builder.outline import outline

SMALL = {"units": 30, "rows": 400, "horizon": 20}
FIXED = {f"{name}_is": "fixed" for name in ("spectral_radius", "input_scaling", "leak_rate", "ridge")}


def declared(uploads=None, **query):
    """The form and the setup that it gives."""
    form = Form({name: str(value) for name, value in query.items()})
    return form, read_controls(form, uploads or {})


def outlined(**query):
    form, setup = declared(**query)
    assert not any(control.error for control in form.controls)
    return setup, outline(setup, measure=True)


def random_settings(seed):
    """Walk down the page, picking among what each control offers after the picks above it."""
    rng = np.random.default_rng(seed)
    numbers = {
        "sites": [12, 16],
        "domain": ["", 20],
        "rows": [500, 701],
        "horizon": [5],
        "stride": ["", "", 2, 3],
        "washout": ["", 0, 20],
        "length": ["", 10],
        "noise": ["", 0, 0.01],
        "units": [9, 20, 20, 20] + [""] * (seed % 5 == 0) * 20,
        "connections": ["", 3],
        "bias_scaling": ["", 0, 0.5],
        "seed": ["", 7],
        "seeds": ["", "", 2],
        "leak_rate": ["", 0.5],
        "ridge": [1e-3, 0.1],
        "evaluations": [2, 3],
        "folds": ["", 2, 3],
        "step": ["", 7],
    }
    # Bounded networks on the data's own scale, so that there is a forecast.
    narrowed = {"activation": ["tanh", "sigmoid", "sin"], "output_activation": ["identity", "relu"], "layers": "112"}
    narrowed["system"] = ["lorenz", "lorenz", "rossler", "mackey_glass", "lorenz96", "lorenz96", "kuramoto_sivashinsky"]
    if "" in numbers["units"]:
        narrowed |= {"system": ["lorenz"], "layout": ["one"]}
        numbers |= {"rows": [60], "stride": [""], "length": [""], "step": [""], "washout": [""], "seeds": [""]}
    query = dict(FIXED) if seed % 3 == 0 else {}
    query |= {"ridge_is": "auto"} if seed % 6 == 3 else {}
    while control := next((each for each in declared(**query)[0].controls if each.name not in query), None):
        numbers |= {"sites": [32], "rows": [300]} if query.get("system") == "kuramoto_sivashinsky" else {}
        offered = [value for value, _ in control.options]
        if control.kind == "several":
            ticked = rng.choice(offered, rng.integers(bool(control.default), 3 if control.default else 2))
            query[control.name] = ",".join(ticked)
        else:
            pool = {"number": numbers.get(control.name, [""]), "flag": ["true", "false"]}.get(control.kind)
            pool = pool or narrowed.get(control.name, offered)
            query[control.name] = pool[rng.integers(len(pool))]
    return query
