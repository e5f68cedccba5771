"""The same networks in each library, with the fastest settings found: by default float64 and 10 connections a unit.

An adapter draws a reservoir, trains on `series`, and returns `(predict, forecast)`. `predict(rows)` is open
loop, and its row t predicts the row after `rows[t]`. `forecast(history, horizon)` is closed loop, or None.
Where the library takes several sequences, `series` and `rows` may be (sequences, time, channels).
"""

from functools import partial

import numpy as np
import scipy.sparse

# The long calls read better packed than at one argument a line.
# fmt: off

WARMUP, CONNECTIONS = 200, 10
RADIUS, LEAK, SCALE, RIDGE = 0.8, 0.7, 0.3, 1e-6
LAYER_LEAKS, MIXTURE = (0.9, 0.7, 0.5, 0.3), ["tanh", "sigmoid", "relu"]
PATCH, HALO, PATCH_RIDGE = 4, 6, 1e-2


def millpond_reservoir(units, leak=LEAK, **options):
    from millpond import Reservoir

    return Reservoir(units, spectral_radius=RADIUS, leak_rate=leak, input_scaling=SCALE, **options)


def millpond_forecaster(series, reservoir, ridge=RIDGE, skip=True, warmup=WARMUP, **options):
    from millpond import ESNForecaster, Readout

    model = ESNForecaster(reservoir, readout=Readout(ridge, skip=skip), washout=warmup, **options).fit(series)
    return model.predict, lambda rows, h: model.forecast(h, history=rows)


def millpond(series, units, density=None, dtype="float64", ridge=RIDGE, warmup=WARMUP, skip=True, **options):
    reservoir = millpond_reservoir(units, **options, **({"topology": "dense"} if density == 1 else {}))
    return millpond_forecaster(series, reservoir, ridge, skip, warmup, dtype=dtype)


def millpond_own_matrix(series, units):
    rng = np.random.default_rng(0)
    weights = scipy.sparse.random_array((units, units), density=CONNECTIONS / units, format="csr", rng=rng)
    weights.data = 2 * weights.data - 1
    return millpond(series, units, weights=weights)


def millpond_deep(series, units):
    from millpond import Deep

    layers = [millpond_reservoir(units // len(LAYER_LEAKS), leak) for leak in LAYER_LEAKS]
    return millpond_forecaster(series, Deep(layers))


def millpond_nvar(series, delays):
    from millpond import NVAR

    return millpond_forecaster(series, NVAR(delays=delays, degree=2), PATCH_RIDGE)


def millpond_patches(series, units, patch=PATCH, halo=HALO):
    from millpond import Patches

    patches = Patches(size=patch, halo=halo, shared=True)
    return millpond_forecaster(series, millpond_reservoir(units), PATCH_RIDGE, skip=False, patches=patches)


def reservoirpy(series, units, density=None, dtype="float64", ridge=RIDGE, warmup=WARMUP):
    from reservoirpy.mat_gen import uniform
    from reservoirpy.nodes import Reservoir

    reservoir = Reservoir(
        units, lr=LEAK, sr=RADIUS, input_scaling=SCALE, input_connectivity=1.0, dtype=np.dtype(dtype).type,
        rc_connectivity=density or CONNECTIONS / units, Win=uniform, bias=uniform, seed=0,
    )
    return reservoirpy_forecaster(series, reservoir, ridge, warmup)


def reservoirpy_nvar(series, delays):
    from reservoirpy.nodes import NVAR

    return reservoirpy_forecaster(series, NVAR(delays, order=2), PATCH_RIDGE, WARMUP)


def reservoirpy_forecaster(series, node, ridge, warmup):
    from reservoirpy.nodes import Ridge

    model = (node >> Ridge(ridge)).fit(series[..., :-1, :], series[..., 1:, :], warmup=warmup)

    def forecast(history, horizon):
        rows = [model.run(history)[-1]]
        for _ in range(horizon - 1):
            rows.append(model(rows[-1]))
        return np.array(rows)

    return model.run, forecast


def reservoirpy_jax(series, units):
    import jax

    jax.config.update("jax_enable_x64", True)
    from reservoirpy.jax.nodes import Reservoir, Ridge

    reservoir = Reservoir(
        units, lr=LEAK, sr=RADIUS, input_scaling=SCALE, input_connectivity=1.0,
        rc_connectivity=CONNECTIONS / units, bias=np.random.default_rng(0).uniform(-1, 1, units), seed=0,
    )
    model = (reservoir >> Ridge(RIDGE)).fit(series[:-1], series[1:], warmup=WARMUP)
    jax.block_until_ready(model.nodes[-1].Wout)
    return lambda rows: np.asarray(model.run(rows)), None


def rclib(series, units, density=None):
    from rclib.reservoirs import RandomSparse

    return rclib_forecaster(
        series, [RandomSparse(units, RADIUS, density or CONNECTIONS / units, LEAK, SCALE, include_bias=True)]
    )


def rclib_deep(series, units):
    from rclib.reservoirs import RandomSparse

    width = units // len(LAYER_LEAKS)
    return rclib_forecaster(
        series, [RandomSparse(width, RADIUS, CONNECTIONS / width, a, SCALE, include_bias=True) for a in LAYER_LEAKS]
    )


def rclib_nvar(series, delays):
    from rclib.reservoirs import Nvar

    return rclib_forecaster(series, [Nvar(delays, 2)], PATCH_RIDGE)


def rclib_forecaster(series, layers, ridge=RIDGE):
    from rclib import ESN, readouts

    model = ESN()
    for layer in layers:
        model.add_reservoir(layer)
    model.set_readout(readouts.Ridge(ridge, include_bias=True, solver="cholesky"))
    model.fit(series[:-1], series[1:], washout_len=WARMUP)
    return model.predict, model.predict_generative


def orc(series, units, ridge=RIDGE, density=None, dtype="float64", **options):
    import jax
    import jax.numpy as jnp
    jax.config.update("jax_enable_x64", dtype == "float64")
    from orc.forecaster import ESNForecaster, train_ESNForecaster

    model = ESNForecaster(
        series.shape[1], units, leak_rate=LEAK, bias=1.0, embedding_scaling=SCALE,
        Wr_density=density or CONNECTIONS / units, Wr_spectral_radius=RADIUS, dtype=getattr(jnp, dtype), **options,
    )
    model, _ = train_ESNForecaster(model, jnp.asarray(series), spinup=WARMUP, beta=ridge)
    jax.block_until_ready(model)

    def predict(rows):
        states = model.force(jnp.asarray(rows), jnp.zeros((model.chunks, units)))
        return np.asarray(model.readout.batch_readout(states))

    return predict, lambda rows, h: np.asarray(model.forecast_from_IC(h, jnp.asarray(rows)))


def resdag(series, units, density=None, dtype="float64", ridge=RIDGE, warmup=WARMUP):
    import torch
    from resdag.models import classic_esn
    from resdag.training import ESNTrainer

    def batched(rows):
        return torch.from_numpy(rows).reshape(-1, *rows.shape[-2:])

    torch.set_default_dtype(getattr(torch, dtype))
    torch.set_grad_enabled(False)
    batch, channels = batched(series), series.shape[-1]
    sparse = {"topology": ("erdos_renyi", {"p": CONNECTIONS / units}), "sparse": units > 200}
    model = classic_esn(
        units, channels, channels, spectral_radius=RADIUS, leak_rate=LEAK, readout_alpha=ridge,
        **({} if density == 1 else sparse),
    )
    ESNTrainer(model).fit(
        warmup_inputs=(batch[:, :warmup],),
        train_inputs=(batch[:, warmup:-1],),
        targets={"output": batch[:, warmup + 1 :]},
    )
    return (
        lambda rows: model(batched(rows)).squeeze(0).numpy(),
        lambda rows, h: model.forecast(batched(rows), horizon=h).squeeze(0).numpy(),
    )


def esnfed(series, units, density=None, **options):
    from esnfed import EchoStateNetwork, topologies

    weights = topologies.random_reservoir(units, density=density or CONNECTIONS / units, rng=0)
    model = EchoStateNetwork(
        series.shape[1], series.shape[1], weights, spectral_radius=RADIUS, input_scaling=SCALE, leaking_rate=LEAK,
        ridge=RIDGE, washout=WARMUP, seed=0, sparse=units > 200 and not density, **options,
    ).fit(series[:-1], series[1:])
    return model.predict, None


def echostatenetwork(series, units, ridge=RIDGE, **options):
    from echostatenetwork import EchoStateNetwork

    model = EchoStateNetwork(
        series.T, N_units=units, connect=CONNECTIONS, upsample=1, N_wash=WARMUP, rho=RADIUS,
        leak_rate=LEAK, sigma_in=SCALE, tikh=ridge, Win_type="sparse_dense_bias", verbose=False,
        hyperparameters_to_optimize=[], t_train=len(series) - 250, t_val=40, t_test=0,
        perform_test=False, **options,
    )
    model.train(series, plot_training=False)

    def run(rows, horizon=0):
        out, state, outputs = None, np.zeros((model.N_r, 1)), []
        for step in range(len(rows) + horizon):
            out, state = model.step(rows[step][:, None] if step < len(rows) else out, state)
            outputs.append(out[:, 0])
        return np.array(outputs)

    return run, lambda rows, h: run(rows, h - 1)[-h:]


def esnfed_deep(series, units):
    from esnfed import topologies
    from esnfed.deep import DeepEchoStateNetwork

    width = units // len(LAYER_LEAKS)
    layers = [topologies.random_reservoir(width, CONNECTIONS / width, rng=i) for i in range(len(LAYER_LEAKS))]
    model = DeepEchoStateNetwork(
        series.shape[1], series.shape[1], layers, spectral_radius=RADIUS, leaking_rate=list(LAYER_LEAKS),
        input_scaling=SCALE, ridge=RIDGE, washout=WARMUP, seed=0,
    ).fit(series[:-1], series[1:])
    return model.predict, None


def esnfed_mixed(series, units):
    return esnfed(series, units, activation=np.resize(MIXTURE, units))


def orc_patches(series, units):
    """ORC cannot share one network between patches, so each has its own."""
    return orc(series, units, PATCH_RIDGE, chunks=series.shape[1] // PATCH, locality=HALO)


def resdag_patches(series, units):
    import torch
    from resdag.models import parallel_esn

    torch.set_default_dtype(torch.float64)
    torch.set_grad_enabled(False)
    batch = torch.from_numpy(series)[None]
    model = parallel_esn(
        series.shape[1], PATCH, HALO, units, spectral_radius=RADIUS, leak_rate=LEAK, input_scaling=SCALE,
        readout_alpha=PATCH_RIDGE, topology=("erdos_renyi", {"p": CONNECTIONS / units}), sparse=units > 200,
    )
    model.fit(batch[:, :WARMUP], batch[:, WARMUP:-1], batch[:, WARMUP + 1 :])
    return (
        lambda rows: model(torch.from_numpy(rows)[None])[0].numpy(),
        lambda rows, h: model.forecast(torch.from_numpy(rows)[None], horizon=h)[0].numpy(),
    )


PEERS = (reservoirpy, reservoirpy_jax, rclib, orc, resdag, esnfed, echostatenetwork)
ADAPTERS = {
    "plain": {adapter.__name__: adapter for adapter in (millpond, millpond_own_matrix, *PEERS)},
    "deep": {"millpond": millpond_deep, "esnfed": esnfed_deep, "rclib": rclib_deep},
    "nvar": {"millpond": millpond_nvar, "reservoirpy": reservoirpy_nvar, "rclib": rclib_nvar},
    "mixed": {"millpond": partial(millpond, activation=MIXTURE), "esnfed": esnfed_mixed},
    "patches": {
        "millpond": millpond_patches,
        "orc": orc_patches,
        "resdag": resdag_patches,
        "echostatenetwork": partial(echostatenetwork, ridge=PATCH_RIDGE, patch_size=PATCH, halo=HALO),
    },
}
