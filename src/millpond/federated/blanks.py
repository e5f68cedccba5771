"""The agreed model before it is trained: networks drawn, every setting but the ridge fixed, and readouts of zero.

Whatever an ordinary fit finds by running a network on the data is found here on noise with the data's moments.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from millpond.arrays import Floats
from millpond.descriptions.options import check_count, is_auto
from millpond.descriptions.recipe import Recipe, conventional, reservoirs_in
from millpond.engine import runs
from millpond.engine.record import Record
from millpond.estimators.classifier import Classification, ESNClassifier
from millpond.estimators.dynamics import Dynamics, Origins
from millpond.estimators.inputs import Form
from millpond.estimators.labels import Labels
from millpond.estimators.mapping import Mapping
from millpond.federated.summaries import Summary, all_classes
from millpond.network import Circuit
from millpond.training.classification import ClassReadout
from millpond.training.fitting import require_room
from millpond.training.moments import Moments
from millpond.training.representation import Representation
from millpond.training.trained import Trained
from millpond.tuning.exploration import MAX_MEMBERS
from millpond.tuning.space import Space

NARROWEST_REPRESENTATION = "mean"  # Which needs the fewest sequences of each owner.
_LONGEST_WASHOUT = 1000
_SETTLING_STEPS = 200


def made_up_record(mean: Floats, deviation: Floats, n_given: int, steps: int, sequences: int = 1) -> Record:
    """Noise in the columns [given | fed]."""
    rows = mean + deviation * np.random.default_rng(0).normal(size=(sequences * steps, len(mean)))
    given, fed = rows[:, :n_given].copy(), rows[:, n_given:].copy()
    return Record(given, fed, fed, np.arange(sequences + 1) * steps)


def made_up_origins(circuits: list[Circuit], bounds: Floats, parameters: int, form: Form) -> Origins:
    """In place of the ends of the owners' sequences: where noise within the data's range leaves the networks."""
    n_given = circuits[0].wiring.n_given
    mean = np.concatenate([circuits[0].shift[:n_given], bounds.mean(axis=0)])
    record = made_up_record(mean, np.r_[np.zeros(n_given), np.ptp(bounds, axis=0) / 4], n_given, _SETTLING_STEPS)
    states = tuple(runs.last_states(circuit, record) for circuit in circuits)
    return Origins(states, record.fed[-1:], mean[None, n_given - parameters : n_given], form, (None,), withheld=True)


def fitted_as(estimator: Any, model: Any, score: float | None = None) -> Any:
    """A twin of the estimator that predicts with `model`."""
    twin = clone(estimator)
    vars(twin).update(model_=model, trials_=[], validation_score_=score, folds_=[])
    return twin


def _settled(estimator: Any, inputs: int) -> Recipe:
    recipe = estimator._recipe()
    recipe = replace(recipe, reservoir=conventional(recipe.reservoir, inputs))
    space = Space(recipe, inputs)
    if space.users or estimator._search().seeds != 1:
        raise ValueError(
            f"A federation chooses only the ridge, so {[*space.users, 'Search(seeds=...)'][0]} cannot be searched. "
            "Let one owner search with federated.tune, and agree on what that returns."
        )
    if any(reservoir.pca is not None for reservoir, _ in reservoirs_in(recipe.reservoir)):
        raise ValueError("Reservoir(pca=...) needs the rows in one place. Pass the matrix as input_weights instead.")
    recipe = space.recipe({})
    require_room(replace(recipe, readout=replace(recipe.readout, solver="qr")))
    return recipe


def blank_model(estimator: Any, summaries: list[Summary], moments: Moments) -> Any:
    first = summaries[0]
    recipe = _settled(estimator, len(first.wiring.roles))
    lengths, counts = np.array([(each.usual_length, each.sequences) for each in summaries]).T
    usual = np.quantile(lengths, 0.5, weights=counts, method="inverted_cdf")
    limit = min(int(usual) // 5, _LONGEST_WASHOUT) if is_auto(recipe.washout) else 0
    task = first.task(made_up_record(moments.mean, moments.deviation, first.wiring.n_given, max(limit, 1)), moments)
    seeds = recipe.random_state + np.arange(check_count("ensemble", estimator.ensemble, high=MAX_MEMBERS))
    circuits = [task.circuit(replace(recipe, random_state=seed)) for seed in seeds.tolist()]
    washout = runs.forgetting_steps(circuits[0], task.record, limit) if is_auto(recipe.washout) else recipe.washout
    recipes = [
        replace(recipe, random_state=seed, washout=check_count("washout", washout, 0)) for seed in seeds.tolist()
    ]
    if isinstance(estimator, ESNClassifier):
        return _blank_classifier(estimator, summaries, list(zip(circuits, recipes, strict=True)))
    members = tuple(
        Trained(each, np.zeros(each.readout_shape), own) for each, own in zip(circuits, recipes, strict=True)
    )
    if first.framing is not None:
        bounds = np.array([moments.low, moments.high])[:, first.wiring.n_given :]
        origins = made_up_origins(circuits, bounds, first.framing.parameters, first.inputs)
        return fitted_as(estimator, Dynamics(members, first.framing, first.inputs, first.others, bounds, origins))
    if not (counts := moments.count[first.inputs.channels :]).all():
        raise ValueError(f"No owner has a value in column {np.argmin(counts)} of y.")
    assert first.others is not None
    return fitted_as(estimator, Mapping.of(members, moments, first.inputs, first.others))


def _blank_classifier(estimator: ESNClassifier, summaries: list[Summary], drawn: list[tuple[Circuit, Recipe]]) -> Any:
    first, estimator = summaries[0], clone(estimator)
    classes, codes = all_classes([each.classes for each in summaries])
    if len(classes) < 2:
        raise ValueError(f"The owners have one class between them, {classes[0]}; at least two are needed.")
    if estimator.class_weight is not None:
        totals = np.concatenate([each.class_totals for each in summaries])
        factors = Labels(classes, codes, first.per_step).class_weights(estimator.class_weight, totals)
        estimator.class_weight = dict(zip(classes, factors.tolist(), strict=True))
    if is_auto(estimator.representation) and not first.per_step:
        estimator.representation = NARROWEST_REPRESENTATION
    view, *others = estimator._views(first.per_step)
    if others:
        raise ValueError(
            "A federation chooses only the ridge, so representation and bidirectional need one value each."
        )
    members = []
    for circuit, recipe in drawn:
        representation = Representation(circuit, view.pools, view.bidirectional, recipe.washout)
        members.append(ClassReadout(representation, np.zeros((1, len(classes), 1 + representation.width)), recipe))
    temperature = 1.0 if is_auto(estimator.temperature) else estimator.temperature
    return fitted_as(estimator, Classification(tuple(members), first.inputs, classes, temperature))
