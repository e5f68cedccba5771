"""One press of Train: a thread that can be watched and cancelled, and what it found."""

import io
import threading
import time
from concurrent.futures import CancelledError
from numbers import Real
from typing import Any

import numpy as np

from millpond import metrics, plot
from millpond.arrays import Floats
from millpond.builder.controls import Setup
from millpond.descriptions.recipe import reservoirs_in
from millpond.errors import DivergenceError
from millpond.estimators.forecaster import ESNForecaster
from millpond.runtime import progress
from millpond.storage.file import dump

_SITES_AS_CURVES = 6
_DRAWING = threading.Lock()  # Matplotlib is not safe across threads.


class Training:
    """`status` is replaced whole, so any thread may read it."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.stop, self._parting = setup, threading.Event(), ""
        self.files: dict[str, bytes] = {}
        self._report("Preparing the series", 0, 0)
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def cancel(self, text: str = "Cancelled.") -> None:
        self._parting = text
        self.stop.set()

    def _report(self, stage: str, done: float, total: float) -> None:
        self.status: dict[str, Any] = {"state": "running", "text": stage, "share": done / total if total else None}

    def _run(self) -> None:
        try:
            with progress.stoppable(self.stop), progress.watching(self._report):
                self.status = self._train()
        except CancelledError:
            self.status = {"state": "cancelled", "text": self._parting}
        except Exception as error:  # The page must learn of any failure, or it would wait for ever.
            self.status = {"state": "failed", "text": str(error) or type(error).__name__}

    def _train(self) -> dict[str, Any]:
        source, model = self.setup.source, self.setup.model.make()
        series = source.load()
        past = [each[: source.rows] for each in series]
        began = time.perf_counter()
        model.fit(past if source.parameters else past[0], parameters=source.parameters or None)
        seconds = time.perf_counter() - began
        self.files["model.esn"] = dump(model)
        self._report("Drawing", 0, 0)
        history, truth = np.asarray(past[-1]), np.asarray(series[-1][source.rows :][: source.horizon])
        figures = {}
        try:
            forecast = model.forecast(source.horizon)
            forecast = np.asarray(forecast[-1] if source.parameters else forecast)
            verdict = _verdict(history, truth, forecast)
            if len(source.names) > _SITES_AS_CURVES:
                figures["forecast"] = lambda: plot.field(truth, forecast)
            else:
                figures["forecast"] = lambda: plot.forecast(history, forecast, truth=truth, names=source.names)
        except DivergenceError as error:
            verdict = str(error)
        if len(model.trials_) > 1:
            figures["search"] = lambda: plot.search(model)
        for name, draw in figures.items():
            progress.checkpoint()
            picture = io.BytesIO()
            with _DRAWING:
                draw().savefig(picture, format="png", dpi=130, transparent=True)
            self.files[f"{name}.png"] = picture.getvalue()
        progress.checkpoint()
        found = {
            "verdict": verdict,
            "summary": str(model.summary()),
            "figures": list(figures),
            "chosen": _chosen(model),
        }
        return {"state": "done", "text": f"Trained in {seconds:.1f} s.", **found}


def _verdict(history: Floats, truth: Floats, forecast: Floats) -> str:
    deviation = np.where(history.std(axis=0) > 0, history.std(axis=0), 1)
    own, *naive = ((guess - truth) / deviation for guess in (forecast, history[-1], history.mean(axis=0)))
    return (
        f"Of {len(truth):,} rows, the first {metrics.valid_steps(own):,.0f} are within {metrics.VALID_THRESHOLD} "
        f"standard deviations of the truth (naive forecast: {max(map(metrics.valid_steps, naive)):,.0f}). "
        f"The NRMSE over all is {metrics.nrmse(own):.2g} (naive: {min(map(metrics.nrmse, naive)):.2f})."
    )


def _chosen(model: ESNForecaster) -> dict[str, str]:
    """Values for the controls that fix what was searched."""
    chosen, layers = model.best_params_, [layer for layer, _ in reservoirs_in(model.reservoir_)]
    values = {"ridge": model.ridge_}
    for name in ("spectral_radius", "input_scaling", "leak_rate"):
        value, *others = (getattr(layer, name) for layer in layers)
        if isinstance(value, Real) and all(other == value for other in others):  # A control sets all layers alike.
            values[name] = float(value)
    fixed = {name: f"{value:.4g}" for name, value in values.items() if np.isfinite(value)}
    rest = {"units": layers[0].units, "washout": model.washout_, "noise": chosen["noise"]}
    rest |= {"seed": chosen["random_state"], "seeds": 1} if len(model.member_params_) == 1 else {}
    return fixed | {f"{name}_is": "fixed" for name in fixed} | {name: str(value) for name, value in rest.items()}
