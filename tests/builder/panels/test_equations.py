import re

import numpy as np
import pytest
from builder_cases import FIXED, SMALL, outlined

from millpond.builder.panels import equations

PYTHON = [
    (r"\\operatorname\{(mean|std|midrange|halfrange)\}\(x\)", r"\1"),
    (r"\\operatorname\{(\w+)\}", r"\1"),
    (r"W_\\mathrm\{(\w+)\} ", r"W_\1 @ "),
    (r"\bW r_\{t-1\}", "W @ r_before"),
    (r"r_\{t-1\}", "r_before"),
    (r"y_\{t-1\}", "y_before"),
    (r"\\hat\{y\}_\{t\+1\}", "output"),
    (r"\\mathrm\{observed\}", "observed"),
    (r"= \[(.*)\]$", r"= hstack([\1])"),
    (r"; \\,", ","),
    (r"\\,|\\odot", "*"),
    (r"\^2", "**2"),
]


def formulas(**query):
    return {step.title: step.formulas for step in equations.write(outlined(**SMALL | FIXED | query)[1])}


@pytest.mark.parametrize(
    "query",
    [
        {},
        {"leak_rate": 0.4, "normalize": "range", "skip": "False", "bias_scaling": 0.5, "observed": "0,2"},
        {"input_activation": "sin", "state_activation": "tanh", "activation": "sin", "squares": "append"},
        {"difference": "True", "observed": "1", "spectral_radius": 0, "bias_scaling": 0},
    ],
)
def test_the_equations_as_written_give_the_models_predictions(query):
    query = SMALL | FIXED | {"input_scaling": 0.5, "spectral_radius": 0.8, "bias_scaling": 1, "ridge": 1} | query
    setup, planned = outlined(**query)
    series, observed = setup.source.load()[0][: query["rows"]], planned.framing.observed
    model = setup.model.make().fit(series)
    block, steps = model.network_.blocks[0], formulas(**query)
    program = "\n".join(steps["Input"] + steps["State"] + steps["Features"] + steps["Output"])
    for latex, python in PYTHON:
        program = re.sub(latex, python, program, flags=re.MULTILINE)
    x = (np.diff(series, axis=0, prepend=series[:1]) if "difference" in query else series)[:, observed]
    names = vars(np) | {
        "mean": x.mean(axis=0),
        "std": x.std(axis=0),
        "midrange": (x.max(axis=0) + x.min(axis=0)) / 2,
        "halfrange": np.ptp(x, axis=0) / 2,
        "W_in": block.drive / query["input_scaling"],
        "W": block.recurrent / (query["spectral_radius"] or 1),
        "b": block.bias / (query["bias_scaling"] or 1),
        "W_out": model.coef_[:3],
        "c": model.intercept_[:3],
        "m": np.isin(range(3), observed),
        "observed": observed,
        "r_t": np.zeros(block.units),
    }
    for t, expected in enumerate(model.predict(series[:20])):
        names |= {"y_t": series[t], "y_before": series[max(t - 1, 0)], "r_before": names["r_t"]}
        exec(program, names)
        np.testing.assert_allclose(names["output"], expected, rtol=1e-8)


def test_a_leak_of_one_vanishes_and_a_searched_value_keeps_its_symbol():
    assert formulas(leak_rate=1, input_scaling=1, spectral_radius_is="auto")["State"] == [
        r"r_t = \operatorname{tanh}(W_\mathrm{in} u_t + \rho \, W r_{t-1} + b)"
    ]


def test_patches_strides_and_the_ridge_are_filled_in():
    steps = formulas(system="lorenz96", layout="patches", size=4, halo=3, stride=2, ridge=2e-8)
    assert steps["Input"][0] == r"x_t = y_t[4 \, p -3, \ldots, 4 \, p +6]"
    assert steps["Output"][0].startswith(r"\hat{y}_{t+1:t+2}[4 \, p, \ldots, 4 \, p +3] =")
    assert r"2 \cdot 10^{-8}" in steps["Training"][-1]
