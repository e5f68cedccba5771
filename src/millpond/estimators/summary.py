"""What a fitted model is: as plain values, and as text for people."""

from typing import Any

import numpy as np

from millpond.descriptions.options import Description
from millpond.descriptions.reservoirs import Deep, Reservoir, Wide
from millpond.estimators.inputs import Form
from millpond.network import FEEDBACK

_MOST_LISTED = 8


def _plain(value: Any) -> Any:
    """A value that JSON can hold. Large arrays and functions are only named."""
    if isinstance(value, Description):
        return {"kind": type(value).__name__, "options": {name: _plain(item) for name, item in vars(value).items()}}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple | np.ndarray) and len(value) <= _MOST_LISTED:
        return [_plain(item) for item in (value.tolist() if isinstance(value, np.ndarray) else value)]
    if hasattr(value, "shape") or isinstance(value, list | tuple):
        return "own " + " × ".join(map(str, getattr(value, "shape", None) or [len(value)]))
    return getattr(value, "__name__", None) or getattr(value, "name", None) or type(value).__name__


def _architecture(tree: Any) -> dict[str, Any]:
    if isinstance(tree, list | Deep | Wide):
        kind, parts = ("Patches", tree) if isinstance(tree, list) else (type(tree).__name__, tree.members())
        return {"kind": kind, "parts": [_architecture(part) for part in parts]}
    return _plain(tree)


def _channels(form: Form) -> dict[str, Any]:
    return {"channels": form.channels, "names": form.names and [_plain(name) for name in form.names]}


def metadata(estimator: Any) -> dict[str, Any]:
    model = estimator._fitted()
    member = model.members[0]
    recipe, circuit, course = member.recipe, member.circuit, getattr(estimator, "course_", None)
    facts = {
        "estimator": type(estimator).__name__,
        "inputs": _channels(model.inputs),
        "outputs": _channels(getattr(model, "outputs", model.inputs)),
        "architecture": _architecture(recipe.reservoir),
        "readout": _plain(recipe.readout),
        "members": len(model.members),
        "patches": circuit.wiring.lanes,
        "units": circuit.units,
        "features": circuit.features,
        "trained_weights": sum(each.weights.size for each in model.members),
        "feedback": bool((circuit.wiring.roles == FEEDBACK).any()),
        "starter_steps": getattr(member, "starter_steps", 0),
        "dtype": circuit.dtype,
        **{name: _plain(getattr(recipe, name)) for name in ("washout", "normalize", "noise", "random_state")},
        "evaluations": len(estimator.trials_),
        "validation_score": _plain(estimator.validation_score_),
        "rows_learnt": course and course.rows,
    }
    if framing := getattr(model, "framing", None):
        facts["covariates"] = model.covariates and _channels(model.covariates)
        facts |= {"parameters": framing.parameters, "stride": framing.stride}
        facts |= {"observed": framing.observed.tolist(), "differenced": framing.differenced.tolist()}
    if view := getattr(member, "representation", None):
        labels = [str(label) for label in model.classes]
        facts |= {"outputs": {"channels": len(labels), "names": labels}, "features": view.width}
        facts |= {"representation": "+".join(view.pools) or "each step", "bidirectional": view.bidirectional}
    return facts


def _word(value: Any) -> str:
    if isinstance(value, dict):
        return f"{value['kind']}({_options(value['options'])})"
    if isinstance(value, list):
        return ", ".join(map(_word, value[:_MOST_LISTED])) + ", …" * (len(value) > _MOST_LISTED)
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _options(options: dict[str, Any]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {_word(value)}" for name, value in options.items())


def _unusual(options: dict[str, Any], usual: Description) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value != getattr(usual, name)}


def _architecture_lines(node: dict[str, Any]) -> list[str]:
    if "parts" not in node:
        options = _unusual(node["options"], Reservoir()) if node["kind"] == "Reservoir" else node["options"]
        return [f"{node['kind']}: {_options(options)}"]
    parts = node["parts"]
    lines = [f"  {line}" for part in parts[:_MOST_LISTED] for line in _architecture_lines(part)]
    return [f"{node['kind']}, {len(parts)} parts:", *lines, *["  …"] * (len(parts) > _MOST_LISTED)]


def _channel_line(channels: dict[str, Any] | None) -> str | None:
    if not channels:
        return None
    names = [name for name in channels["names"] or () if name is not None]
    return str(channels["channels"]) + (f" ({_word(names)})" if names else "")


def describe(estimator: Any) -> str:
    facts = metadata(estimator)
    readout = _unusual(facts["readout"]["options"], type(estimator._fitted().members[0].recipe.readout)())
    kind, observed = facts["readout"]["kind"], facts.get("observed", [])
    training = {name: facts[name] for name in ("washout", "normalize", "noise", "dtype", "random_state")}
    score = facts["validation_score"]
    rows = {
        "Inputs": _channel_line(facts["inputs"]),
        "Outputs": "observed" not in facts and _channel_line(facts["outputs"]) + ", fed back" * facts["feedback"],
        "Observed": len(observed) < facts["inputs"]["channels"] and _word(observed),
        "Differenced": _word(facts.get("differenced", [])),
        "Covariates": _channel_line(facts.get("covariates")),
        "Parameters": facts.get("parameters"),
        "Stride": facts.get("stride", 1) > 1 and facts["stride"],
        "Patches": facts["patches"] > 1 and facts["patches"],
        "Network": ("\n" + " " * 15).join(_architecture_lines(facts["architecture"])),
        "Represents": facts.get("representation", "") + ", both ways" * facts.get("bidirectional", False),
        "Readout": f"{facts['features']:,} features, {_options(readout)}" + ", online" * (kind == "OnlineReadout"),
        "Ensemble": facts["members"] > 1 and f"{facts['members']} networks; the first is shown",
        "Training": _options(training),
        "Rows learnt": facts["rows_learnt"] and f"{facts['rows_learnt']:,}",
        "Validation": score is not None and f"score {score:.3g} (lower is better), {facts['evaluations']} evaluations",
    }
    title = f"{facts['estimator']} with {facts['units']:,} units and {facts['trained_weights']:,} trained weights"
    return "\n".join([title, *(f"  {label:<13}{text}" for label, text in rows.items() if text)])
