"""The page's controls, in order. Each sets one option of the library, and starts from its default."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from millpond.builder.calls import Call, defaults_of
from millpond.builder.form import Form
from millpond.builder.sources import SYSTEMS, File, Simulation, Source, System
from millpond.builder.uploads import Upload
from millpond.descriptions.options import Range
from millpond.descriptions.patches import Patches, largest_halo, patch_sizes
from millpond.descriptions.readout import Readout
from millpond.descriptions.recipe import CONVENTIONAL_RIDGE, Recipe, conventional
from millpond.descriptions.reservoirs import Deep, LeakRates, Reservoir
from millpond.descriptions.search import Search, Validation
from millpond.drawing.topologies import TOPOLOGIES
from millpond.drawing.weights import INPUT_MATRICES, LEAK_KINDS
from millpond.estimators.forecaster import ESNForecaster
from millpond.kernels.activations import CODES
from millpond.tuning.folds import STRATEGIES
from millpond.tuning.scoring import METRICS
from millpond.tuning.space import Space

MAX_SITES, MAX_ROWS, MAX_UNITS, MAX_LAYERS, MAX_SEEDS, MAX_FOLDS, MAX_EVALUATIONS = 512, 200_000, 5000, 6, 16, 24, 500
_USUAL_ROWS = 5000
_SITES_WITH_A_TICK_EACH = 12
_ABOUT_THE_DATA = ("sites", "domain", "dt", "rows", "horizon", "columns", "parameters", "observed", "every")
_MODEL, _RESERVOIR, _READOUT = map(defaults_of, (ESNForecaster, Reservoir, Readout))

Options = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Setup:
    source: Source
    model: Call


def read_controls(form: Form, uploads: Mapping[str, Upload]) -> Setup | None:
    """Declare every control on `form`. There is no setup while a file is awaited."""
    form.group = "Data"
    source = _source(form, uploads)
    if source is None:
        return None
    model: Options = {
        "stride": form.count("stride", "Stride", "Rows of data for each step of the network.", _MODEL["stride"], 1, 32),
        "washout": form.count("washout", "Washout", "First steps, not trained on.", _MODEL["washout"], 0, MAX_ROWS),
    }
    length = form.count("length", "Validation length", "Steps in each validation run.", "auto", 1, MAX_ROWS)
    reservoir: Options = {}
    readout: Options = {}
    search: Options = {}
    _layout(form, len(source.names), model)
    _inputs(form, source, model, reservoir, readout)
    layers = _reservoir(form, model, reservoir, readout, search)
    _tuning(form, len(source.names), reservoir, readout, search)
    search["validation"] = _validation(form, length)
    architecture = _architecture(layers, reservoir)
    parts = {"readout": Call(Readout, **readout), "search": Call(Search, **search)}
    return Setup(source, Call(ESNForecaster, *[architecture] * (not architecture.is_usual), **parts, **model))


def _source(form: Form, uploads: Mapping[str, Upload]) -> Source | None:
    labels = {name: system.label for name, system in SYSTEMS.items()} | {"file": "Your own file"}
    name = form.choice("system", "Series", "What to forecast.", labels, "lorenz", _ABOUT_THE_DATA)
    if name != "file":
        return _simulation(form, SYSTEMS[name])
    key = form.given.get("file", "")
    upload = uploads.get(key)
    notes = [f"{upload.name}: {len(upload.frame):,} rows.", *upload.notes] if upload else []
    hint = " ".join(notes) or "CSV, TSV, Parquet, xlsx or .npy, with a column per site. It stays on this computer."
    form.add("file", "file", "File", hint, key, "", resets=_ABOUT_THE_DATA)
    if upload is None:
        return None
    columns, total = upload.frame.columns, len(upload.frame)
    names = [columns[place] for place in form.several("columns", "Columns", "The sites.", columns, True, ["observed"])]
    horizon = _horizon(form, max(1, min(total // 5, 500)), total // 2)
    return File(names, _rows(form, total - horizon, total - horizon), horizon, upload)


def _simulation(form: Form, system: System) -> Simulation:
    usual, names = defaults_of(system.generate), list(system.channels)
    options = {}
    if system.is_field:
        sites = options[system.channels] = form.count("sites", "Sites", "", usual[system.channels], 4, MAX_SITES)
        names = [str(site) for site in range(sites)]
    if "length" in usual:
        options["length"] = form.number("domain", "Domain length", "A longer one is more chaotic.", usual["length"], 1)
    options["dt"] = form.number("dt", "Time step", "Between rows.", usual["dt"], usual["dt"] / 100, 20 * usual["dt"])
    horizon, rows = _horizon(form, system.horizon, MAX_ROWS // 10), _rows(form, _USUAL_ROWS, MAX_ROWS)
    hint = "Train on several values of each, and tell the network which."
    varied = form.several("parameters", "Parameters", hint, system.constants, False)
    return Simulation(names, rows, horizon, system, options, [system.constants[place] for place in varied])


def _horizon(form: Form, default: int, most: int) -> Any:
    return form.count("horizon", "Forecast rows", "Kept out of training, to compare with.", default, 1, most)


def _rows(form: Form, default: int, most: int) -> Any:
    return form.count("rows", "Training rows", "In each sequence, washout included.", default, 3, most)


def _layout(form: Form, sites: int, model: Options) -> None:
    form.group, usual = "Layout", defaults_of(Patches)
    kinds = {"one": "One reservoir"} | ({"patches": "Patches"} if sites > 1 else {})
    if form.choice("layout", "Layout", "Patches cut a field into local pieces.", kinds, "one") == "one":
        return
    periodic = form.flag("periodic", "Periodic", "Halos wrap around, rather than read zero.", usual["periodic"])
    shared = form.flag("shared", "Shared network", "One network for all patches, or one each.", usual["shared"])
    size = form.choice("size", "Patch size", "The sites that a patch predicts.", patch_sizes(sites), usual["size"])
    halos = range(largest_halo(sites, size, periodic) + 1)
    halo = form.choice("halo", "Halo", "The sites that it also reads on either side.", halos, usual["halo"])
    model["patches"] = Call(Patches, size=size, halo=halo, periodic=periodic, shared=shared)


def _inputs(form: Form, source: Source, model: Options, reservoir: Options, readout: Options) -> None:
    form.group, sites = "Inputs and readout", len(source.names)
    if "patches" not in model:
        hint = "The network reads these sites, and predicts all."
        if sites > _SITES_WITH_A_TICK_EACH:
            options = {1: "all"} | {every: f"one in {every}" for every in range(2, sites // 2 + 1)}
            observed = range(0, sites, form.choice("every", "Observed sites", hint, options, 1))
            model["observed"] = observed if len(observed) < sites else None
        elif sites > 1:
            ticked = form.several("observed", "Observed sites", hint, source.names, True)
            model["observed"] = ticked if len(ticked) < sites else None
        readings = {"auto": "auto", False: "levels", True: "changes"}
        hint = "Changes let a forecast follow a trend."
        model["difference"] = form.choice("difference", "Levels or changes", hint, readings, _MODEL["difference"])
    scales = {"std": "deviation", "range": "range", None: "none"}
    model["normalize"] = form.choice("normalize", "Normalise by", "Channel by channel.", scales, _MODEL["normalize"])
    model["noise"] = form.number("noise", "Training noise", "In standard deviations.", _MODEL["noise"], 0, 10)
    skips: dict[Any, str] = {True: "all inputs", False: "nothing"}
    if source.parameters:
        skips |= {"data": "the data", "parameters": "the parameters"}
        if not form.flag("enter", "Parameters enter the reservoir", "Otherwise only the skip has them.", True):
            reservoir["parameter_scaling"] = 0
    readout["skip"] = form.choice("skip", "Skip", "What the readout reads beside the state.", skips, _READOUT["skip"])
    squares = {False: "none", "alternate": "every second", "append": "appended"}
    readout["squares"] = form.choice("squares", "Squared states", "For the readout.", squares, _READOUT["squares"])


def _reservoir(form: Form, model: Options, reservoir: Options, readout: Options, search: Options) -> int:
    form.group, leaks = "Reservoir", defaults_of(LeakRates)

    def choose(name: str, label: str, hint: str, options: Any) -> None:
        reservoir[name] = form.choice(name, label, hint, options, _RESERVOIR[name])

    reservoir["units"] = form.count("units", "Units", "In each layer.", _RESERVOIR["units"], 1, MAX_UNITS)
    layers = form.choice("layers", "Layers", "Each reads the one before.", range(1, MAX_LAYERS + 1), 1)
    reservoir["connections"] = form.count("connections", "Connections", "Per unit.", _RESERVOIR["connections"], 1, 100)
    choose("topology", "Topology", "The pattern of the recurrent weights.", list(TOPOLOGIES))
    choose("input_weights", "Input matrix", "In a sparse one, a unit reads one input.", INPUT_MATRICES)
    reservoir["bias_scaling"] = form.number("bias_scaling", "Bias scaling", "", _RESERVOIR["bias_scaling"])
    kind = form.choice("leak_kind", "Leak kind", "One rate for all units, or a spread.", LEAK_KINDS, "constant")
    if kind != "constant":
        low = form.number("leak_low", "Lowest leak", "", leaks["low"], 0, 1)
        high = form.number("leak_high", "Highest leak", "", leaks["high"], 0, 1)
        reservoir["leak_rate"] = Call(LeakRates, kind=kind, low=low, high=high)
    choose("activation", "Activation", "Of the units.", list(CODES))
    choose("input_activation", "Input activation", "On the weighted inputs.", list(CODES))
    choose("state_activation", "State activation", "On the way to the readout.", list(CODES))
    outputs = ["identity"] if model.get("difference") is True else list(CODES)
    hint = "On the output, in the data's units."
    readout["activation"] = form.choice("output_activation", "Output activation", hint, outputs, _READOUT["activation"])
    model["random_state"] = form.count("seed", "Seed", "", _MODEL["random_state"], 0, 2**31)
    usual = defaults_of(Search)
    search["seeds"] = form.count("seeds", "Number of seeds", "Each has its own search.", usual["seeds"], 1, MAX_SEEDS)
    if search["seeds"] > 1:
        search["combine"] = form.choice("combine", "Keep", "Of the seeds.", ("best", "mean"), usual["combine"])
    return int(layers)


def _tuning(form: Form, inputs: int, reservoir: Options, readout: Options, search: Options) -> None:
    form.group = "Fixed or searched"
    ranges: Any = Space(Recipe(), inputs).dimensions
    usual = conventional(Reservoir(), inputs)
    for name, label, hint in (
        ("spectral_radius", "Spectral radius", "How long the reservoir echoes."),
        ("input_scaling", "Input scaling", "How nonlinear its response is."),
        ("leak_rate", "Leak rate", "How fast its units move."),
    ):
        if name not in reservoir:
            reservoir[name] = _tunable(form, name, label, hint, getattr(usual, name), ranges[name])
    ridges = Range(CONVENTIONAL_RIDGE**2, 1.0, log=True)
    readout["ridge"] = _tunable(form, "ridge", "Ridge", "The penalty on the readout.", CONVENTIONAL_RIDGE, ridges)
    hint = "Evaluations for each seed."
    search["evaluations"] = form.count(
        "evaluations", "Budget", hint, defaults_of(Search)["evaluations"], 1, MAX_EVALUATIONS
    )


def _tunable(form: Form, name: str, label: str, hint: str, usual: float, span: Range) -> Any:
    modes = {"auto": "searched", "range": "within a range", "fixed": "fixed"}
    mode, high = form.choice(f"{name}_is", label, hint, modes, "auto"), 1 if name == "leak_rate" else 1e6

    def number(suffix: str, text: str, default: float) -> Any:
        return form.number(name + suffix, f"{label} {text}", "", float(f"{default:.2g}"), 0, high)

    if mode == "range":
        low = number("_low", "from", span.low)
        return Call(Range, low, number("_high", "to", span.high), log=span.log and low > 0)
    return number("", "value", usual) if mode == "fixed" else mode


def _validation(form: Form, length: Any) -> Call:
    form.group, usual = "Validation", defaults_of(Validation)
    options = {"strategy": form.choice("strategy", "Strategy", "Where the folds fall.", STRATEGIES, usual["strategy"])}
    if options["strategy"] != "single_shot":
        options["folds"] = form.count("folds", "Folds", "", usual["folds"], 1, MAX_FOLDS)
        options["step"] = form.count("step", "Step", "From one run to the next.", usual["step"], 1, MAX_ROWS)
    options["metric"] = form.choice("metric", "Metric", "The score of a run.", METRICS, usual["metric"])
    return Call(Validation, **options, length=length)


def _architecture(layers: int, options: Options) -> Call:
    if layers == 1:
        return Call(Reservoir, **options)
    # Given to the whole stack, a Range is one dimension of the search rather than one for each layer.
    changed = Call(Reservoir, **options).options
    common = {name: changed.pop(name) for name in list(changed) if name in defaults_of(Deep)}
    return Call(Deep, [Call(Reservoir, **changed)] * layers if changed else layers, **common)
