"""One use of an installed millpond: `python smoke.py bare|EXTRA`. It writes in the current folder."""

import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import numba
import numpy as np

import millpond
from millpond import ESNForecaster, Readout, Reservoir

COMMAND = Path(sys.executable).with_name("millpond")
SERIES = np.sin(np.arange(520) / 5)
PAST, FUTURE = SERIES[:500], SERIES[500:]


def fixed(device="cpu", **options):
    reservoir = Reservoir(20, spectral_radius=0.5, input_scaling=0.3, leak_rate=1.0, **options)
    return ESNForecaster(reservoir, readout=Readout(1e-8), washout=30, device=device)


def check(forecast):
    np.testing.assert_allclose(np.ravel(forecast), FUTURE, atol=0.02)


def bare():
    table = Path(__file__).parent.parent / "examples" / "elnino.csv"
    assert len(subprocess.check_output([COMMAND, "forecast", table, "--horizon", "12"]).splitlines()) == 13
    ESNForecaster().fit(PAST).save("model.esn")
    check(millpond.load("model.esn").forecast(20))


def builder():
    with subprocess.Popen([COMMAND, "builder", "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert b"millpond" in urllib.request.urlopen(server.stdout.readline().strip(), timeout=60).read()
        finally:
            server.terminate()


def cuda():
    os.environ.setdefault("NUMBA_ENABLE_CUDASIM", "1")
    numba.config.reload_config()
    np.testing.assert_allclose(fixed("cuda").fit(PAST[:100]).forecast(3), PAST[100:103], atol=0.02)


def dask():
    import distributed
    import xarray

    xarray.DataArray(PAST, dims="time", name="u").to_zarr("series.zarr", mode="w", consolidated=False)
    with distributed.Client(processes=False, n_workers=1, dashboard_address="127.0.0.1:0"):
        check(fixed().fit(xarray.open_zarr("series.zarr", consolidated=False)["u"]).forecast(20))


def graphs():
    import networkx

    check(fixed(topology=networkx.cycle_graph(20)).fit(PAST).forecast(20))


def plot():
    np.save("series.npy", PAST)
    subprocess.check_output([COMMAND, "forecast", "series.npy", "--horizon", "12", "--plot", "forecast.png"])
    assert Path("forecast.png").read_bytes().startswith(b"\x89PNG")


def torch():
    import torch

    model = fixed().fit(PAST)
    outputs, _ = millpond.torch.to_module(model, trainable=True)(torch.tensor(PAST).view(1, -1, 1))
    outputs.sum().backward()
    np.testing.assert_allclose(outputs.detach().numpy().ravel()[30:], model.predict(PAST)[30:], atol=1e-6)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
