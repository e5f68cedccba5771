"""What differs between the C of a regressor, a forecaster and a classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from millpond.estimators.classifier import Classification
from millpond.estimators.dynamics import Dynamics
from millpond.estimators.mapping import Mapping
from millpond.export.literals import Tables
from millpond.training import pooling
from millpond.training.representation import Representation


@dataclass(frozen=True)
class Interface:
    templates: tuple[str, ...]  # All but the first have a part in the header, and the last has the test's calls.
    sizes: dict[str, int]  # The header's macros.
    fields: list[str]  # Of the state; `real` stands for the model's type of number.
    names: dict[str, Any]  # Arrays of text; None where the data had no names.


def _most_units(members: Sequence[Any]) -> int:
    return int(max(member.circuit.wiring.lanes * member.circuit.units for member in members))


def _regressor(tables: Tables, model: Mapping) -> Interface:
    count, outputs, largest = len(model.members), model.outputs.channels, np.finfo(tables.real_type).max
    for name, bounds in zip(("lowest", "highest"), model.reach, strict=True):
        tables.named(name, bounds.clip(-largest, largest))
    return Interface(
        ("outputs", "regressor"),
        {"INPUTS": model.inputs.channels, "OUTPUTS": outputs},
        [f"real units[{count}][{_most_units(model.members)}], fed[{count}][{outputs}], next[{outputs}]", "long steps"],
        {"input_names": model.inputs.names, "output_names": model.outputs.names},
    )


def _forecaster(tables: Tables, model: Dynamics) -> Interface:
    framing, units, width = model.framing, _most_units(model.members), model.origins.last.shape[1]
    tables.named("lowest", model.bounds[0])
    tables.named("highest", model.bounds[1])
    tables.named("reach", model.reach.clip(max=float(np.finfo(tables.real_type).max) / 4))
    tables.named("observed", np.isin(np.arange(framing.channels), framing.observed), "uint8_t")
    tables.named("differenced", framing.differenced, "int32_t")
    resumes = not model.origins.withheld
    if resumes:
        tables.named("origin_row", model.origins.last[-1])
        origins = [tables.array("origin", states[-1]) for states in model.origins.states]
        tables.define("static const real *const origins[]", origins)
    tables.constants(N_DIFFERENCED=len(framing.differenced))
    return Interface(
        ("outputs", "forecaster") + ("resuming",) * resumes,
        {
            "CHANNELS": framing.channels,
            "COVARIATES": framing.covariates,
            "PARAMETERS": framing.parameters,
            "STRIDE": framing.stride,
            "WARM_UP": framing.stride * (1 + max(member.recipe.washout for member in model.members)),
        },
        [
            f"real units[{len(model.members)}][{units}], last[{width}]",
            "long rows",
            f"real ahead[{units}], fed[{width}], next[{width}], given[{model.members[0].circuit.wiring.n_given or 1}]",
        ],
        {
            "channel_names": model.inputs.names,
            "covariate_names": model.covariates and model.covariates.names,
            "parameter_names": framing.parameter_names,
        },
    )


def _slots(representation: Representation, model_slot: int) -> list[int]:
    """Where in the C state's `pools` each slot of one direction lies."""
    model = range(model_slot, model_slot + representation.circuit.wiring.n_given)
    return [slot for pool in representation.pools for slot in pooling.PLACES.get(pool, model)]


def _classifier(tables: Tables, model: Classification) -> Interface:
    channels, units = model.inputs.channels, _most_units(model.members)
    sizes, fields = {"INPUTS": channels, "CLASSES": len(model.classes)}, [f"real scores[{len(model.classes)}]"]
    names = {"input_names": model.inputs.names, "labels": list(model.classes)}
    views = [member.representation for member in model.members]
    tables.scalar("temperature", model.temperature)
    if model.per_step:
        if any(view.bidirectional for view in views):
            raise ValueError(
                "The model cannot be exported: it labels each step from later steps too, which a device does not "
                "have yet. Fit it with bidirectional=False."
            )
        return Interface(("classes", "step_classifier"), sizes, [*fields, f"real units[{len(views)}][{units}]"], names)
    features, model_space = max(view.circuit.features for view in views), any("model" in view.pools for view in views)
    activity = any("activity" in view.pools for view in views)
    model_slot = pooling.MODEL + 1 if activity else pooling.ACTIVITY  # One more holds the mean of the present third.
    slots = [tables.array("slots", _slots(view, model_slot), "int32_t") for view in views]
    tables.define("static const int32_t *const slots[]", slots)
    tables.named("n_slots", [len(view.slots) for view in views], "int32_t")
    tables.named("directions", [1 + view.bidirectional for view in views], "int32_t")
    tables.constants(**{f"POOL_{pool.upper()}": places[0] for pool, places in pooling.PLACES.items()})
    tables.constants(POOL_MODEL=model_slot, ACTIVITY=activity, MODEL_SPACE=model_space, WASHOUT=views[0].washout)
    fields.append(f"real units[{units}], pools[{model_slot + channels * model_space}][{features}]")
    if activity:
        tables.definitions.append(f"#define LEAST_ACTIVITY {pooling.LEAST_ACTIVITY!r}")
    if model_space:
        tables.definitions.append(f"#define MODEL_RIDGE {pooling.MODEL_RIDGE!r}")
        fields.append(f"double gram[{features}][{features}], cross[{channels}][{features}]")
    return Interface(("classes", "sequence_classifier"), sizes, fields, names)


def define_interface(tables: Tables, model: Mapping | Dynamics | Classification) -> Interface:
    """Define the tables that the model's own templates read."""
    if isinstance(model, Mapping):
        return _regressor(tables, model)
    return _forecaster(tables, model) if isinstance(model, Dynamics) else _classifier(tables, model)
