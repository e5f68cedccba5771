"""Measurements on forecasts and fitted models. Where `dt`, the time between rows, is given, results are in its unit."""

from millpond.analysis.accuracy import log_mae, nrmse, valid_time
from millpond.analysis.echo import EchoStateResult, echo_state_test
from millpond.analysis.jacobians import Jacobians, jacobians
from millpond.analysis.lyapunov import kaplan_yorke_dimension, lyapunov_spectrum
from millpond.analysis.memory import MemoryCapacity, memory_capacity
from millpond.analysis.sensitivity import input_gradients, input_importance, inputs_in_use

__all__ = [
    "EchoStateResult",
    "Jacobians",
    "MemoryCapacity",
    "echo_state_test",
    "input_gradients",
    "input_importance",
    "inputs_in_use",
    "jacobians",
    "kaplan_yorke_dimension",
    "log_mae",
    "lyapunov_spectrum",
    "memory_capacity",
    "nrmse",
    "valid_time",
]
