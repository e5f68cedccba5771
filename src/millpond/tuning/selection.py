"""From a recipe with open options to trained networks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import check_count, check_flag, check_kind, is_auto
from millpond.descriptions.readout import Readout
from millpond.descriptions.recipe import Recipe
from millpond.descriptions.search import Search
from millpond.errors import DivergenceError
from millpond.runtime import cluster, progress
from millpond.training.fitting import choose_washout, require_room, require_rows, train, washout_limit
from millpond.training.task import Task
from millpond.training.trained import Trained
from millpond.tuning.exploration import Report, check_search, count_evaluations, for_each_seed
from millpond.tuning.folds import Fold
from millpond.tuning.search import SeedSearch
from millpond.tuning.space import Space, is_open
from millpond.tuning.stability import LONG, runs_freely
from millpond.tuning.validator import Outcome, Validator

_SEARCH_WASHOUT = 200
_LEAST_ROWS = 8
_FINAL_TRIES = 4


@dataclass
class Selection:
    members: list[Trained]
    states: list[Floats]  # Each member's state after each sequence.
    trials: list[dict[str, Any]] = field(default_factory=list)
    score: float | None = None
    folds: list[Fold] = field(default_factory=list)
    stable: bool = False  # Whether all members stayed bounded in long free runs.


def needs_validation(recipe: Recipe, search: Search) -> bool:
    return (
        Space(recipe, 1).is_open or is_open(check_kind("readout", recipe.readout, Readout).ridge) or search.seeds != 1
    )


def validation_washout(task: Task, recipe: Recipe) -> int:
    """All candidates share their folds, and so one washout. It also bounds how slowly a chosen reservoir forgets."""
    space = Space(recipe, len(task.wiring.roles))
    if not is_auto(recipe.washout):
        return check_count("washout", recipe.washout, 0)
    if space.is_open:
        return min(washout_limit(task.record), _SEARCH_WASHOUT)
    return choose_washout("auto", task.circuit(space.recipe({})), task.record)


def select(task: Task, recipe: Recipe, search: Search, ensemble: int, jobs: int) -> Selection:
    """Choose what is open, and train `ensemble` networks that differ only in their seed."""
    check_search(search, ensemble)
    space = Space(recipe, len(task.wiring.roles))
    middle = space.middle()
    require_room(middle, task)
    if not needs_validation(recipe, search):
        return _train_ensemble(task, middle, ensemble, math.inf, jobs)
    washout = validation_washout(task, recipe)
    require_rows(task.record, washout, _LEAST_ROWS, "to choose settings from")
    per_patch = check_flag("per_patch", search.per_patch) and bool(space.dimensions)
    if search.per_patch and not task.independent:
        raise ValueError("Search(per_patch=True) needs Patches(shared=False).")
    evaluations = count_evaluations(search, len(space.dimensions)) * (task.wiring.lanes if per_patch else 1) + 6

    def search_seed(own: Recipe, report: Report, jobs: int) -> tuple[list[Outcome], Validator, list[dict[str, Any]]]:
        whole = SeedSearch(task, own, search, washout, jobs, report)
        whole = _with_own_settings_per_patch(whole) if per_patch else whole
        return *whole.run(), whole.trials

    results = for_each_seed(search_seed, recipe, search.seeds, ensemble, evaluations, jobs)
    kept = results if search.combine == "mean" else [min(results, key=lambda result: result[0][0].rank)]
    parts = [_train_finalists(task, finalists, validator, ensemble, jobs) for finalists, validator, _ in kept]
    return Selection(
        [member for part in parts for member in part.members],
        [states for part in parts for states in part.states],
        [trial for _, _, trials in results for trial in trials],
        float(np.array([part.score for part in parts], float).mean()),
        kept[0][1].folds,
        all(part.stable for part in parts),
    )


def _with_own_settings_per_patch(whole: SeedSearch) -> SeedSearch:
    """Search each patch's reservoir between true neighbours. Only the coupled run shows the ridge's effect."""
    if any(not name.startswith("reservoir") for name in whole.space.users):
        raise ValueError("A search per patch covers the reservoir's options and the ridge; give the others a value.")
    # These may go to a cluster's workers, which `whole` itself cannot.
    task, search, washout = whole.task, whole.search, whole.washout
    alone = replace(whole.template, noise=whole.space.middle().noise)
    jobs, report = (1, progress.ignore) if cluster.current() else (whole.jobs, whole.report)

    def explore(lane: int) -> tuple[Any, list[dict[str, Any]]]:
        own = SeedSearch(task.patch(lane), alone, search, washout, jobs, report)
        best = own.space.recipe_at(own.explore()[0][0])
        return best.reservoir, [{"patch": lane, **trial} for trial in own.trials]

    found = cluster.spread(explore, range(task.wiring.lanes), 1)
    template = replace(whole.template, reservoir=[reservoir for reservoir, _ in found])
    return replace(whole, template=template, trials=[trial for _, trials in found for trial in trials])


def _train_ensemble(task: Task, recipe: Recipe, ensemble: int, longest_washout: float, jobs: int) -> Selection:
    first, states = train(task, recipe, jobs, longest_washout=longest_washout)
    others = [
        train(task, replace(first.recipe, random_state=recipe.random_state + index), jobs)
        for index in range(1, ensemble)
    ]
    return Selection([first, *(member for member, _ in others)], [states, *(states for _, states in others)])


def _attempts(finalists: list[Outcome]) -> Iterator[tuple[Outcome, float]]:
    """What to train, in order: each finalist that passed so far, then the best with ever larger ridges."""
    best = finalists[0]
    if best.lucky:
        yield replace(best, gain=0.0), math.inf
    yield from ((each, each.recipe.readout.ridge) for each in finalists[:_FINAL_TRIES] if each is best or each.stable)
    yield from ((best, ridge) for ridge in best.larger_ridges[: _FINAL_TRIES // 2])
    # The ridges next to one that fails often fail alike, so the rest stride up to the largest.
    rest = sorted(best.larger_ridges[_FINAL_TRIES // 2 :], reverse=True)
    yield from ((best, ridge) for ridge in reversed(rest[:: 1 + len(rest) // _FINAL_TRIES]))


def _train_finalists(task: Task, finalists: list[Outcome], validator: Validator, ensemble: int, jobs: int) -> Selection:
    """The first attempt that passes a long free run when trained on all rows, or else the first to stay bounded."""
    if not math.isfinite(finalists[0].score):
        raise DivergenceError(
            "Every candidate diverged. Lower the spectral radius or the input scaling, or raise the ridge."
        )
    tried = []

    def passes(selection: Selection, gain: float) -> bool:
        return all(
            runs_freely(task, each.circuit, each.weights, validator.washout, validator.free_run and LONG, gain, jobs)
            for each in selection.members
        )

    for outcome, ridge in _attempts(finalists):
        selection = _train_ensemble(task, outcome.recipe.with_ridge(ridge), ensemble, validator.washout, jobs)
        tried.append(replace(selection, score=outcome.score))
        if passes(selection, outcome.gain * outcome.stable):
            return replace(tried[-1], stable=validator.free_run is not None)
    return next((replace(each, stable=True) for each in tried if passes(each, 0.0)), tried[0])
