"""Training one network from a recipe that leaves nothing to validate."""

import math
from dataclasses import replace

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.online import OnlineReadout
from millpond.descriptions.options import check_among, check_count, check_number, is_auto
from millpond.descriptions.recipe import CONVENTIONAL_RIDGE, Recipe, conventional
from millpond.drawing.weights import total_units
from millpond.engine import runs
from millpond.engine.record import Record
from millpond.network import NOWHERE, Circuit
from millpond.runtime.memory import require_memory
from millpond.runtime.threads import solver_threads
from millpond.training import gram, kept
from millpond.training.conjugate import solve_by_conjugate_gradients
from millpond.training.ridge import solve
from millpond.training.rows import TOO_MANY_FEATURES, Regression, after_washout
from millpond.training.statistics import Statistics
from millpond.training.task import Task
from millpond.training.trained import Trained

_DRIFT_IN_STANDARD_ERRORS = 3.0


def washout_limit(record: Record) -> int:
    """The most that "auto" takes from a sequence: a fifth of the usual one."""
    return int(np.median(record.lengths)) // 5


def choose_washout(washout: object, circuit: Circuit, record: Record) -> int:
    if is_auto(washout):
        return runs.forgetting_steps(circuit, record, washout_limit(record))
    return check_count("washout", washout, 0)


def choose_ridge(ridge: object) -> float:
    """The ridge where nothing can be validated."""
    return CONVENTIONAL_RIDGE if is_auto(ridge) else math.inf if ridge == math.inf else check_number("ridge", ridge)


def require_rows(record: Record, washout: int, needed: int, purpose: str) -> None:
    left = int(np.maximum(record.lengths - washout, 0).sum())
    if left < needed:
        raise ValueError(
            f"Too few rows {purpose}: n_samples={len(record)} leaves {left} after a washout of {washout}, and at "
            f"least {needed} are needed. Give more rows{' or a shorter washout' if washout else ''}."
        )


def require_room(recipe: Recipe, task: Task | None = None) -> None:
    """Refuse a readout that cannot fit in memory before anything is drawn or searched."""
    architecture = recipe.reservoir[0] if isinstance(recipe.reservoir, list) and recipe.reservoir else recipe.reservoir
    units = total_units(conventional(architecture, 1))
    networks = task.wiring.lanes if task and task.independent else 1
    what = f"Training {'a readout' if networks == 1 else f'{networks:,} readouts'} on {units:,} units"
    if check_among("solver", recipe.readout.solver, ("auto", "qr", "cg")) != "cg":
        require_memory(8.0 * (3 + networks) * units**2, what, TOO_MANY_FEATURES)
    elif task:
        require_memory(64.0 * networks * units * min(units, len(task.record), 1000), what, "Use fewer units.")


def train(task: Task, recipe: Recipe, jobs: int = 1, *, longest_washout: float = math.inf) -> tuple[Trained, Floats]:
    """The trained network, and its state after each sequence."""
    if isinstance(recipe.readout, OnlineReadout):
        raise ValueError("An OnlineReadout learns row by row, as the only readout of a regressor or forecaster.")
    require_room(recipe, task)
    ridge, circuit, record = choose_ridge(recipe.readout.ridge), task.circuit(recipe), task.record
    washout = int(min(choose_washout(recipe.washout, circuit, record), longest_washout))
    require_rows(record, washout, 2, "to train on")
    final = circuit.rest(len(record.lengths))
    regression = replace(task.regression(recipe, circuit, after_washout(record, washout)), final=final)
    weights = fit_readout(regression, ridge, recipe.readout.solver, jobs)
    if regression.noise is not None:
        final = runs.last_states(circuit, record, jobs)
    reservoir = conventional(recipe.reservoir, len(circuit.wiring.roles))
    return Trained(circuit, weights, replace(recipe.with_ridge(ridge), reservoir=reservoir, washout=washout)), final


def fit_readout(regression: Regression, ridge: float, solver: str, jobs: int) -> Floats:
    if solver == "cg" and ridge < math.inf:
        return solve_by_conjugate_gradients(regression, ridge, jobs)
    promising = solver == "auto" and gram.is_promising(ridge, regression.rows_per_network, regression.size)
    if promising and not regression.record.has_gaps:
        grams = regression.grams(jobs)
        with solver_threads(regression.size, jobs):
            solved = [weights for each in grams if (weights := each.solve(ridge, regression.intercept)) is not None]
        if len(solved) == len(grams):
            kept.offer(regression.circuit, grams, regression.rows_per_network)
            return np.array(solved)
        del grams
    statistics = regression.statistics(jobs)[0]
    kept.offer(regression.circuit, statistics, regression.rows_per_network)
    with solver_threads(regression.size, jobs):
        return solve_networks(regression.circuit, statistics, ridge, regression.intercept)


def solve_networks(circuit: Circuit, statistics: list[Statistics], ridge: float, intercept: bool) -> Floats:
    """The readout of shape `circuit.readout_shape`, from each network's statistics.

    An infinite ridge gives the naive forecast: the mean, or for increments the last value, with a drift only if
    the record shows one clearly.
    """
    weights = np.array([solve(each, ridge, intercept) for each in statistics])
    if ridge == math.inf and intercept:
        for own, each, outputs in zip(weights, statistics, circuit.wiring.outputs, strict=False):
            for factor in each.factors():
                variance = (factor.residual + (factor.projected[1:] ** 2).sum(axis=0)) / factor.rows
                # The drift fades in, so that a random walk just past the threshold gets little of one.
                bar, evidence = _DRIFT_IN_STANDARD_ERRORS**2 * variance, factor.projected[0] ** 2
                doubt = np.divide(bar, evidence, out=np.ones_like(bar), where=evidence > bar) ** 2
                own[factor.outputs, 0] *= 1 - doubt * (circuit.wiring.bases[outputs[factor.outputs]] != NOWHERE)
    return weights
