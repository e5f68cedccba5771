"""The equations of one configuration, with its fixed values filled in."""

import functools
from html import escape
from typing import Any, NamedTuple

from latex2mathml.converter import convert

from millpond.builder.outline import Outline
from millpond.descriptions.options import is_auto
from millpond.descriptions.reservoirs import LeakRates

_LINEAR = r"W_\mathrm{out} z_t + c"
_INVERSES = {"tanh": "artanh", "sigmoid": "logit", "sin": "arcsin"}


class Step(NamedTuple):
    title: str
    formulas: list[str]  # In LaTeX. Only numbers and the library's own names go into them.
    remarks: list[str]


def write(outline: Outline) -> list[Step]:
    return [step(outline) for step in (_input, _state, _features, _output, _training, _forecast)]


def draw(outline: Outline) -> str:
    return "".join(
        f"<dt>{step.title}</dt><dd>{''.join(map(_mathml, step.formulas))}"
        f'<p class="remark">{escape(" ".join(filter(None, step.remarks)))}</p></dd>'
        for step in write(outline)
    )


@functools.lru_cache(maxsize=512)
def _mathml(formula: str) -> str:
    return convert(formula, display="block")


def _is_fixed(value: Any) -> bool:
    return isinstance(value, int | float)


def _number(value: float) -> str:
    digits, _, power = f"{value:.12g}".partition("e")
    return (rf"{digits} \cdot " * (digits != "1") + f"10^{{{int(power)}}}") if power else digits


def _term(factor: Any, symbol: str, rest: str) -> str:
    """A searched factor keeps its symbol, one vanishes, and zero takes the term with it."""
    if not _is_fixed(factor):
        return rf"{symbol} \, {rest}"
    return "" if factor == 0 else rest if factor == 1 else rf"{_number(factor)} \, {rest}"


def _sum(*terms: str) -> str:
    return " + ".join(filter(None, terms)) or "0"


def _applied(name: str, argument: str) -> str:
    return argument if name == "identity" else rf"\operatorname{{{name}}}({argument})"


def _searched(**symbols: Any) -> str:
    names = [name for name, value in symbols.items() if not _is_fixed(value)]
    return f"Validation chooses {', '.join(names)}." if names else ""


def _ahead(outline: Outline, mark: str = "y") -> str:
    stride = outline.framing.stride
    return f"{mark}_{{t+1}}" if stride == 1 else f"{mark}_{{t+1:t+{stride}}}"


def _input(outline: Outline) -> Step:
    framing, recipe, patches = outline.framing, outline.recipe, outline.model.patches
    sites, remarks = "", []
    if patches:
        sites = _span(outline, patches.halo)
        edge = f"Sites wrap modulo {framing.channels}." if patches.periodic else "Outside the domain, u is 0."
        remarks += [f"For each patch p = 0 … {outline.task.wiring.lanes - 1}.", edge * bool(patches.halo)]
    elif len(framing.observed) < framing.channels:
        sites = r"[\mathrm{observed}]"
    read = f"y_t{sites}"
    if len(framing.differenced):
        read += rf" - {_mask(outline)} y_{{t-{framing.stride}}}{sites}"
        changed = ", ".join(outline.source.names[site] for site in framing.differenced[:8])
        remarks += [f"m is 1 for the sites read as changes ({changed}), and otherwise 0." * bool(_mask(outline))]
    formulas = [f"x_t = {read}"]
    if noise := _term(_noise(outline), r"\eta", r"\operatorname{std}(x) \, \xi_t"):
        formulas.append(rf"x_t \leftarrow x_t + {noise}")
        remarks += ["The Gaussian noise ξ is added in training only.", _searched(η=_noise(outline))]
    shift, scale = {"std": ("mean", "std"), "range": ("midrange", "halfrange")}.get(recipe.normalize, ("", ""))
    for name, raw, whole in [("u_t", "x_t", "x"), *[("q", r"\theta", r"\theta")] * bool(framing.parameters)]:
        scaled = rf"({raw} - \operatorname{{{shift}}}({whole})) / \operatorname{{{scale}}}({whole})"
        formulas.append(f"{name} = {scaled if shift else raw}")
    pooled = patches and not outline.task.independent
    remarks.append(
        f"Moments are {'pooled over all sites' if pooled else 'per site'}, from the training rows." * bool(shift)
    )
    remarks.append(f"θ holds {', '.join(outline.source.varied)}." * bool(framing.parameters))
    return Step("Input", formulas, remarks)


def _noise(outline: Outline) -> Any:
    return 0 if is_auto(outline.recipe.noise) and "noise" not in outline.plan.optional else outline.recipe.noise


def _mask(outline: Outline, among: str = "observed") -> str:
    count = len(outline.framing.observed) if among == "observed" else outline.framing.channels
    return r"m \odot " * (len(outline.framing.differenced) < count)


def _state(outline: Outline) -> Step:
    layer, depth = outline.layers[0], len(outline.layers)
    inputs = _sum(r"W_\mathrm{in} u_t", _term(layer.parameter_scaling, "", r"W_\theta q") * outline.feeds_parameters)
    drive = _term(
        layer.input_scaling, r"\sigma", f"({inputs})" if "+" in inputs and layer.input_scaling != 1 else inputs
    )
    formulas = [_update(outline, "^{(1)}" * (depth > 1), drive)]
    chosen = {"ρ": layer.spectral_radius, "σ": layer.input_scaling}
    if depth > 1:
        own = is_auto(layer.input_scaling)
        drive = _term(layer.input_scaling, r"\sigma'" if own else r"\sigma", r"V^{(\ell)} r^{(\ell-1)}_t")
        formulas.append(_update(outline, r"^{(\ell)}", drive))
        chosen |= {"σ′": layer.input_scaling} if own else {}
    spread = isinstance(layer.leak_rate, LeakRates)
    kind = layer.leak_rate.kind.replace("_", "-") if spread else ""
    measure = "largest weight" if layer.topology == "delay_line" else "spectral radius"
    remarks = [
        f"For layers ℓ = 2 … {depth}." * (depth > 1),
        f"W has {measure} 1." * (layer.spectral_radius != 0),
        "Each patch has matrices of its own." * (outline.networks > 1),
        f"a is {kind} from {layer.leak_rate.low:g} to {layer.leak_rate.high:g}, one per unit." if spread else "",
        _searched(**chosen, **{} if spread else {"a": layer.leak_rate}),
    ]
    return Step("State", formulas, remarks)


def _update(outline: Outline, index: str, drive: str) -> str:
    layer = outline.layers[0]
    before, leak = f"r{index}_{{t-{outline.framing.stride}}}", layer.leak_rate
    drive = _applied(layer.input_activation, drive or "0") if drive or layer.input_activation == "sigmoid" else ""
    recurrent = _term(layer.spectral_radius, r"\rho", f"W{index} {before}")
    new = _applied(layer.activation, _sum(drive, recurrent, _term(layer.bias_scaling, "", f"b{index}")))
    if leak == 1:
        return f"r{index}_t = {new}"
    new, each = f"({new})" if layer.activation == "identity" else new, r" \odot" * isinstance(leak, LeakRates)
    kept = _term(1 - leak if _is_fixed(leak) else leak, "(1 - a)" + each, before)
    return f"r{index}_t = {_sum(kept, _term(leak, 'a' + each, new))}"


def _features(outline: Outline) -> Step:
    depth, squares = len(outline.layers), outline.recipe.readout.squares
    states = "r_t" if depth == 1 else r"[r^{(1)}_t; " + r"\ldots; " * (depth > 2) + rf"r^{{({depth})}}_t]"
    states = _applied(outline.layers[0].state_activation, states)
    named = bool(squares) or depth > 1
    first = r"s_{t,0}; s_{t,1}^2; s_{t,2}; s_{t,3}^2; \ldots" if squares == "alternate" else "s_t" if named else states
    parts = [first, "u_t" * outline.skips_data, "q" * outline.skips_parameters, "s_t^2" * (squares == "append")]
    listed = "; ".join(filter(None, parts)).replace(";", r"; \,")
    stacked = f"z_t = [{listed}]" if ";" in listed else f"z_t = {listed}"
    return Step("Features", [f"s_t = {states}"] * named + [stacked], [])


def _base(outline: Outline) -> str:
    return f"{_mask(outline, 'all')}y_t" * bool(len(outline.framing.differenced))


def _span(outline: Outline, halo: int = 0) -> str:
    """The sites of patch p, both ends included."""
    if (patches := outline.model.patches) is None:
        return ""
    start = _term(patches.size, "", "p")
    first, last = (start + f" {offset:+}" * bool(offset) for offset in (-halo, patches.size + halo - 1))
    return f"[{first}]" if first == last else rf"[{first}, \ldots, {last}]"


def _output(outline: Outline) -> Step:
    linear = _sum(_base(outline), _applied(outline.recipe.readout.activation, _LINEAR))
    masked = "m is 1 for the sites read as changes, and otherwise 0." * ("odot" in linear and not _mask(outline))
    return Step("Output", [_ahead(outline, r"\hat{y}") + f"{_span(outline)} = {linear}"], [masked])


def _training(outline: Outline) -> Step:
    readout = outline.recipe.readout
    target = _applied(_INVERSES.get(readout.activation, "identity"), _ahead(outline) + _span(outline))
    over = "t, p" if outline.task.wiring.lanes > outline.networks else "t"
    error = f"e_{{{over}}} = {_sum(_base(outline), _LINEAR)} - {target}"
    squares = rf"\sum_{{{over}}} \| e_{{{over}}} \|^2"
    penalty = _term(readout.ridge, r"\beta", r"\| W_\mathrm{out} \|^2")
    remarks = [
        f"Over the steps after the washout{', for each patch apart' * (outline.networks > 1)}.",
        "y is kept just inside the activation's range." * (readout.activation in _INVERSES),
        _searched(β=readout.ridge),
    ]
    return Step("Training", [error, rf"\min_{{W_\mathrm{{out}}, c}} \; {_sum(squares, penalty)}"], remarks)


def _forecast(outline: Outline) -> Step:
    search = outline.search
    remarks = [
        "Each output is the next input.",
        "Halos read the neighbours' outputs." * bool(outline.model.patches and outline.model.patches.halo),
        f"The forecasts of {search.seeds} such loops are averaged." * (search.combine == "mean"),
    ]
    return Step("Forecast", [_ahead(outline) + r" \leftarrow " + _ahead(outline, r"\hat{y}")], remarks)
