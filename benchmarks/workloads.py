"""The work of `everything.py`: every feature and interface at a tiny, a usual and a ten-times size.

A workload has three sizes and a runner per library. `runner(timed, size)` calls `timed(job, call)` for each job,
which returns what `call` did. The data are noisy mixtures of waves, on which nothing in millpond was tuned.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.request import Request, urlopen

import adapters
import live
import numpy as np
import pandas as pd
import polars as pl
from adapters import ADAPTERS, HALO, PATCH, WARMUP, millpond_reservoir
from scipy.linalg import blas, lapack

import millpond
from millpond import ESNClassifier, ESNForecaster, ESNRegressor, Readout, TableForecaster, analysis, federated

FLOOR = "floor"
PLAIN = ADAPTERS["plain"] | {"millpond": partial(adapters.millpond, skip=False)}  # Most peers have no skip.


def waves(*shape):
    """(..., time, channels), of unit size."""
    rng, (*sequences, rows, channels) = np.random.default_rng(shape), shape
    angles = np.arange(rows)[:, None] * rng.uniform(0.05, 0.5, 5) + rng.uniform(0, 7, (*sequences, 1, 5))
    return np.sin(angles) @ rng.normal(0, 0.6, (5, channels)) + rng.normal(0, 0.05, shape)


@dataclass(frozen=True)
class Size:
    units: int
    rows: int
    channels: int = 4
    sequences: int = 1

    def __str__(self):
        sequences = f"{self.sequences:,} × " if self.sequences > 1 else ""
        return f"{self.units:,}, {sequences}{self.rows:,} × {self.channels:,}"

    @property
    def horizon(self):
        return self.rows // 5

    def series(self):
        return waves(*[self.sequences] * (self.sequences > 1), self.rows, self.channels)


def forecasting(adapter, timed, size, convert=np.asarray, **options):
    series, warmup = size.series().astype(options.get("dtype", float)), options.get("warmup", WARMUP)
    series, history = convert(series), convert(series[..., :warmup, :].copy())
    predict, forecast = timed("fit", lambda: adapter(series, size.units, **options))
    timed("predict", lambda: predict(series))
    if forecast:
        timed("forecast", lambda: forecast(history, size.horizon))


def floor(timed, size, dense=False, patch=None, window=None):
    """The dense products alone: whole-record ones in open loop, and one matrix-vector product a step otherwise."""
    inputs, outputs, lanes = window or size.channels, patch or size.channels, size.channels // (patch or size.channels)
    rng, rows = np.random.default_rng(0), size.rows * size.sequences * lanes
    block = min(rows, 5000)
    states, given = (rng.normal(size=(width, block)).copy("F") for width in (size.units, inputs + outputs))
    drive, readout = (rng.normal(size=shape).copy("F") for shape in [(size.units, inputs), (outputs, size.units)])
    recurrent, pushed = rng.normal(size=(size.units,) * 2 if dense else 0), np.asfortranarray(given[:inputs])

    def each_block(*products):
        for _ in range(round(rows / block)):
            for product in (lambda: blas.dgemm(1.0, drive, pushed), *products):
                product()
        for _ in range(rows * dense):
            recurrent @ states[:, 0]

    def fit():
        gram = np.eye(size.units, order="F")
        each_block(lambda: blas.dsyrk(1.0, states, 1.0, gram, overwrite_c=True), lambda: states @ given[inputs:].T)
        lapack.dpotrf(gram, overwrite_a=True)

    def forecast():
        for _ in range(WARMUP * (size.sequences == 1) + size.horizon):
            state = drive @ given[:inputs, :lanes]
            readout @ (recurrent @ state if dense else state)

    timed("fit", fit)
    if dense or inputs >= 100:
        timed("predict", lambda: each_block(lambda: blas.dgemm(1.0, readout, states)))
        timed("forecast", forecast)


def runners(libraries, names=None, **options):
    return {name: partial(forecasting, libraries[name], **options) for name in names or libraries}


def frames(kind):
    return {"millpond": partial(forecasting, PLAIN["millpond"], convert=kind), **runners(PLAIN, ["rclib", "orc"])}


def square_field(rows):
    side = round(rows.shape[1] ** 0.5)
    return rows.reshape(-1, side, side)


def streaming(library, timed, size):
    series = size.series()
    step, learn_block, learn_sample, _ = live.LIBRARIES[library](series[:-1], series[1:], size.units, 0.999)
    rows = list(series[:, None] if library.startswith("rclib") else series)
    timed("step", lambda: [step(row) for row in rows])
    timed("learn block", lambda: learn_block(series[:-1], series[1:]))
    timed("learn rows", lambda: [learn_sample(*rows[at : at + 2]) for at in range(size.horizon)])


def labelled(size):
    sequences, labels = size.series(), np.arange(size.sequences) % 3
    return sequences + 0.3 * labels[:, None, None], labels


def classifying(timed, size):
    sequences, labels = labelled(size)
    fixed = {"readout": Readout(1e-3), "representation": "last", "bidirectional": False}
    model = timed("fit", lambda: ESNClassifier(millpond_reservoir(size.units), **fixed).fit(sequences, labels))
    timed("predict", lambda: model.predict(sequences))
    timed("tune", lambda: ESNClassifier().fit(sequences, labels))


def orc_classifying(timed, size):
    import jax
    from orc.classifier import ESNClassifier, train_ESNClassifier

    jax.config.update("jax_enable_x64", True)
    sequences, labels = map(jax.numpy.asarray, labelled(size))

    def fit():
        model = ESNClassifier(size.channels, 3, size.units, Wr_density=adapters.CONNECTIONS / size.units)
        return jax.block_until_ready(train_ESNClassifier(model, sequences, labels, beta=1e-3))

    model = timed("fit", fit)
    timed("predict", lambda: np.asarray(jax.vmap(model.classify)(sequences)))


def tuning(timed, size):
    series = size.series()
    timed("forecaster", lambda: ESNForecaster(millpond.Reservoir(size.units)).fit(series))
    timed("regressor", lambda: ESNRegressor(millpond.Reservoir(size.units)).fit(series[:, 1:], series[:, 0]))


def dated(size):
    days = np.arange("2001-01-01", np.datetime64("2001-01-01") + size.rows, dtype="datetime64[D]")
    values = 20 + size.series().reshape(-1, size.rows) + np.sin(np.arange(size.rows) * 2 * np.pi / 7)
    ids = np.repeat(np.arange(size.sequences), size.rows)
    return pd.DataFrame({"unique_id": ids, "ds": np.tile(days, size.sequences), "y": values.ravel()})


def tables(timed, size):
    table, model = dated(size), TableForecaster(horizon=14, time="ds", target="y", id="unique_id")
    timed("forecast", lambda: model.fit(table).forecast())


def ets(timed, size):
    from statsforecast import StatsForecast, models

    table, model = dated(size), StatsForecast([models.AutoETS(season_length=7)], freq="D", n_jobs=-1)
    timed("forecast", lambda: model.forecast(df=table, h=14, level=[80, 95]))


def command_line(timed, size):
    def run(*arguments):
        subprocess.run([sys.executable, "-m", "millpond", *arguments], cwd=folder, check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder:
        dated(size).to_csv(Path(folder, "table.csv"), index=False)
        np.save(Path(folder, "series.npy"), waves(size.rows * size.sequences, 3))
        timed("csv", lambda: run("forecast", "table.csv", "--horizon=14", "--id=unique_id"))
        timed("npy", lambda: run("forecast", "series.npy", "--horizon=100"))


@contextmanager
def builder_server():
    """Yields a function that asks the server as its page does."""
    command = [sys.executable, "-m", "millpond", "builder", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            page = urlopen(address).read().decode()
            secret = page.split('name="secret" content="')[1].split('"')[0]
            yield lambda path, body=None: json.load(urlopen(Request(f"{address}{secret}/{path}", body)))
        finally:
            server.terminate()


def building(timed, size):
    query = f"system=lorenz96&sites={size.channels}&rows={size.rows}&units={size.units}"

    def train():
        key = ask(f"train?{query}", b"")
        while (status := ask(f"train/{key}"))["state"] == "running":
            time.sleep(0.05)
        assert status["state"] == "done", status

    with builder_server() as ask:
        timed("redraw", lambda: ask(f"view?{query}")["panels"])
        timed("train", train)


def federating(timed, size):
    owners = [(each[:-1], each[1:]) for each in size.series()]
    estimator = ESNRegressor(millpond_reservoir(size.units), readout=Readout(1e-6), washout=WARMUP, feedback=False)
    timed("fit", lambda: federated.fit(estimator, owners))


def keeping(timed, size):
    series = size.series()
    model = ESNForecaster(millpond_reservoir(size.units), readout=Readout(1e-2), washout=WARMUP).fit(series)
    with tempfile.TemporaryDirectory() as folder:
        timed("save", lambda: model.save(Path(folder, "model.esn")))
        timed("load", lambda: millpond.load(Path(folder, "model.esn")))
        timed("export", lambda: millpond.export_c(model, Path(folder, "model.c")))
    timed("Lyapunov", lambda: analysis.lyapunov_spectrum(model))


def in_torch(own, timed, size):
    import torch

    inputs = torch.from_numpy(size.series())
    model = millpond.ReservoirTransformer(millpond_reservoir(size.units)).fit(inputs.numpy())
    for job, trainable in {"frozen": False, "trainable": True}.items():
        rnn = torch.nn.RNN(size.channels, size.units, batch_first=True, dtype=torch.float64).requires_grad_(trainable)
        module = millpond.torch.to_module(model, trainable=trainable) if own else rnn
        timed(job, lambda run=module, back=trainable: run(inputs)[0].sum().backward() if back else run(inputs))


USUAL = [Size(40, 500), Size(400, 10_000), Size(400, 100_000)]
SOME = ["millpond", "rclib", "orc", "reservoirpy", "esnfed", "resdag"]
WORKLOADS = {
    "Arrays": (USUAL, runners(PLAIN, SOME[:3]) | {FLOOR: floor}),
    "pandas": (USUAL, frames(pd.DataFrame)),
    "polars": (USUAL, frames(pl.DataFrame)),
    "Many units": (
        [Size(100, 1200), Size(1000, 12_000), Size(10_000, 12_000)],
        # So many units overfit at a small ridge, and millpond would refuse the diverging forecast.
        runners(PLAIN, SOME[:4]) | runners(PLAIN, SOME[:1], ridge=1e-2) | {FLOOR: floor},
    ),
    "Many channels": (
        [Size(100, 1000, 20), Size(500, 5000, 200), Size(1000, 5000, 1000)],
        runners(PLAIN, SOME) | {FLOOR: floor},
    ),
    "Short sequences": (
        [Size(40, 30, 4, 20), Size(200, 30, 4, 1000), Size(200, 30, 4, 10_000)],
        runners(PLAIN, ["millpond", "resdag"], warmup=10) | {FLOOR: floor},
    ),
    "Dense matrix": (
        [Size(50, 1000), Size(500, 5000), Size(1500, 5000)],
        runners(PLAIN, [name for name in SOME if name != "orc"], density=1) | {FLOOR: partial(floor, dense=True)},
    ),
    "float32": (USUAL, runners(PLAIN, ["millpond", "orc", "resdag"], dtype="float32", ridge=1e-2)),
    "Four layers": (USUAL, runners(ADAPTERS["deep"])),
    "Mixed activations": (USUAL, runners(ADAPTERS["mixed"])),
    "NVAR (delays)": ([Size(2, 500), Size(6, 10_000), Size(6, 100_000)], runners(ADAPTERS["nvar"])),
    "Patches": (
        [Size(50, 500, 16), Size(300, 1000, 96), Size(300, 1000, 960)],
        runners(ADAPTERS["patches"]) | {FLOOR: partial(floor, patch=PATCH, window=PATCH + 2 * HALO)},
    ),
    "2-D patches": (
        [Size(50, 500, 12**2), Size(400, 1000, 32**2), Size(400, 1000, 100**2)],
        {
            "millpond": partial(forecasting, adapters.millpond_patches, convert=square_field, patch=(4, 4), halo=3),
            FLOOR: partial(floor, patch=4**2, window=10**2),
        },
    ),
    "Stream": (
        [Size(30, 1000), Size(200, 1000), Size(600, 1000)],
        {name: partial(streaming, name) for name in live.LIBRARIES},
    ),
    "Classifier": (
        [Size(40, 20, 4, 30), Size(300, 50, 4, 500), Size(300, 50, 4, 5000)],
        {"millpond": classifying, "orc": orc_classifying},
    ),
    "Default search": (USUAL, {"millpond": tuning}),
    "Dated table": (
        [Size(0, 60, 1), Size(0, 400, 1, 50), Size(0, 400, 1, 500)],
        {"millpond": tables, "AutoETS": ets},
    ),
    "Command line": ([Size(0, 100, 1), Size(0, 400, 1, 50), Size(0, 400, 1, 500)], {"millpond": command_line}),
    "Builder": ([Size(40, 500), Size(400, 5000, 8), Size(400, 50_000, 8)], {"millpond": building}),
    "Federation": (
        [Size(40, 500, 4, 2), Size(400, 2000, 4, 5), Size(400, 2000, 4, 50)],
        {"millpond": federating, FLOOR: floor},
    ),
    "Model": ([Size(40, 500), Size(400, 5000), Size(4000, 5000)], {"millpond": keeping}),
    "PyTorch": (
        [Size(40, 50, 4, 4), Size(400, 200, 4, 16), Size(1200, 200, 4, 16)],
        {"millpond": partial(in_torch, True), "nn.RNN": partial(in_torch, False)},
    ),
}
