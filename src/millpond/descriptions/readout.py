"""The trained part."""

from dataclasses import KW_ONLY
from typing import Any

from millpond.descriptions.options import Description, Open, description


@description
class Readout(Description):
    """The linear map y = g(W_out [f_out(r); skip] + c), fitted to minimise ‖ZW - Y‖² + ridge ‖W‖² over all rows.

    Parameters
    ----------
    ridge
        A number from 0 up; "auto" to choose it on held-out rows; a `Range`, `Choice` or list to choose among.
    skip
        What the readout reads besides the states: True (every input), "data" (all but the physical parameters),
        "parameters", or False.
    squares
        "alternate" squares every second state; "append" adds all their squares.
    intercept
        Whether to fit c, which is never penalised.
    increments
        Predict the change from the previous output.
    activation
        g, in the data's own units: a name or a function of the whole output vector. For tanh, sigmoid and sin
        the readout is fitted to g⁻¹(y), with y kept just inside g's range. For relu and functions it is fitted to y.
    solver
        "auto" uses the Gram matrix where that is as accurate, and otherwise "qr". "cg" (conjugate gradients) holds
        no square matrix and suits very large reservoirs.
    """

    ridge: Any = "auto"
    _: KW_ONLY
    skip: bool | str | Open = True
    squares: bool | str | Open = False
    intercept: bool | Open = True
    increments: bool | Open = False
    activation: Any = "identity"
    solver: str = "auto"
