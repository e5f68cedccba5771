import math

import naive
import numpy as np
import pytest
from cases import layer, waves
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from millpond import Readout, Reservoir, ReservoirTransformer
from millpond.descriptions.recipe import Recipe
from millpond.engine import runner, runs, sweep
from millpond.engine.noise import Noise
from millpond.engine.record import Record
from millpond.engine.runner import Runner, plan
from millpond.training.task import Task


def circuit_for(reservoir, record, **options):
    return Task.mapping(record).circuit(Recipe(reservoir, Readout(skip=False), normalize=None, **options))


@pytest.fixture
def eager_threads(monkeypatch):
    monkeypatch.setattr(sweep, "COST_PER_THREAD", 1)
    monkeypatch.setattr(runs, "COST_PER_THREAD", 1)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sparse.csr_matrix, sparse.coo_array, sparse.csc_array])
def test_the_users_matrices_are_used_as_given(form):
    rng, X = np.random.default_rng(0), waves(50, 40)
    weights = rng.normal(size=(75, 75)) * (rng.random((75, 75)) < 0.05) * 0.3 + 0.2 * np.eye(75, k=3)
    weights[:, 7], weights[11] = 0.1, 0.02  # Diagonals, a full column, a full row and scattered entries.
    drive, bias = rng.normal(size=(75, 40)) * (rng.random((75, 40)) < 0.05), rng.normal(size=75)
    own = Reservoir(75, weights=form(weights), input_weights=form(drive), bias=bias)
    r = np.zeros(75)
    expected = [r := np.tanh(drive @ u + weights @ r + bias) for u in X]
    assert_allclose(ReservoirTransformer(own, normalize=None).fit_transform(X), expected, rtol=0, atol=1e-12)


@pytest.mark.usefixtures("eager_threads")
@pytest.mark.parametrize("lengths", [[1500], [700, 1, 30, 769], [5] * 60, [2]])
@pytest.mark.parametrize(
    "reservoir",
    [layer(), layer(leak_rate=0.2), layer(topology="ring", spectral_radius=1.0, leak_rate=1.0, activation="identity")],
    ids=["forgets", "forgets slowly", "never forgets"],
)
def test_threads_give_the_sequential_states(reservoir, lengths):
    sequences = [waves(length, seed=seed) for seed, length in enumerate(lengths)]
    record = Record.of(sequences)
    circuit = circuit_for(reservoir, record)
    initial, final = np.random.default_rng(0).uniform(-1, 1, (2, len(lengths), 1, 20))
    block = circuit.networks[0].blocks[0]
    expected = [naive.states(block, *pair) for pair in zip(sequences, initial[:, 0], strict=True)]
    states = runs.features(circuit, record, 3, initial=initial, final=final)[0]
    assert_allclose(states, np.vstack(expected), rtol=1e-12, atol=1e-12)
    assert_allclose(final[:, 0], [each[-1] for each in expected], rtol=1e-12, atol=1e-12)
    assert_array_equal(runs.features(circuit, record, 3, initial=initial)[0], states)


@pytest.mark.usefixtures("eager_threads")
def test_a_seam_is_redone_when_a_unit_remembers_something_long_ago():
    latch = Reservoir(weights=[[3.0]], input_weights=[[1.0]], bias=[0.0], leak_rate=1.0)
    record = Record.of([np.eye(2000, 1)])
    assert (runs.features(circuit_for(latch, record), record, 4) > 0.7).all()


@pytest.mark.usefixtures("eager_threads")
@pytest.mark.parametrize("outputs", [1, 15])
def test_several_readouts_are_applied_to_the_same_states(outputs):
    record = Record.of([waves(400), waves(100)], [np.zeros((400, outputs)), np.zeros((100, outputs))])
    circuit = circuit_for(layer(40), record)
    readouts, states = np.random.default_rng(0).normal(size=(2, 1, outputs, 41)), runs.features(circuit, record)[0]
    expected = [states @ each[0, :, 1:].T + each[0, :, 0] for each in readouts]
    assert_allclose(runs.open_loop(circuit, readouts, record, 2), expected, atol=1e-12)


@pytest.mark.usefixtures("eager_threads")
@pytest.mark.parametrize("reservoir", [layer(), layer(37, topology="random", connections=2, state_activation="sin")])
@pytest.mark.parametrize("jobs", [1, 3])
def test_closed_loops_in_a_batch_equal_single_ones_even_after_one_that_diverges(reservoir, jobs):
    record, rng = Record.of([waves(60)], [waves(60, 1)]), np.random.default_rng(0)
    circuit = circuit_for(reservoir, record, feedback=True)
    readouts, states = rng.normal(size=(3, *circuit.readout_shape)), rng.normal(size=(3, 1, circuit.units))
    readouts[0], tape, rows = np.nan, np.zeros((3, 21, 1)), np.array([0, 10, 40])
    runs.closed_loop(circuit, readouts, states, tape, record.given, rows, jobs, which=np.arange(3))
    assert np.isnan(tape[0, 1:]).all()
    for run in (1, 2):
        alone = np.zeros((1, 21, 1))
        runs.closed_loop(circuit, readouts[[run]], states[[run]], alone, record.given, rows[[run]])
        assert np.isfinite(alone).all()
        assert_array_equal(tape[run], alone[0])


@pytest.mark.parametrize("activation", ["tanh", np.tanh])
def test_pausing_for_ctrl_c_does_not_change_a_run(activation, monkeypatch):
    record = Record.of([waves(50), waves(20)])
    circuit = circuit_for(layer(activation=activation), record)
    expected = runs.features(circuit, record)
    monkeypatch.setattr(runner, "_COST_PER_CALL", 3000)
    assert_array_equal(runs.features(circuit, record), expected)


@pytest.mark.parametrize(
    "table", [plan(11), plan(5, given=6), plan(-1), plan(5, given=-1), plan(10, record=1), plan(1, out=0)]
)
def test_rows_that_do_not_exist_never_reach_the_kernel(table):
    record = Record.of([waves(10)])
    circuit = circuit_for(layer(), record)
    with pytest.raises(ValueError, match="do not fit"):
        Runner(circuit).run(table, circuit.rest(), record.given, record.fed, record=np.zeros((1, 10, 20)))


@pytest.mark.parametrize(("function", "name"), [(math.tanh, "tanh"), (lambda x: max(x, 0), "relu")])
def test_an_activation_may_take_one_number_at_a_time(function, name):
    states = [ReservoirTransformer(layer(activation=each)).fit_transform(waves(20)) for each in (function, name)]
    assert_allclose(*states, atol=1e-12)


def test_forgetting_takes_as_long_as_the_leak_says():
    record = Record.of([waves(1000)])
    circuit = circuit_for(layer(spectral_radius=0.0, leak_rate=0.1), record)
    assert runs.forgetting_steps(circuit, record, 1000) == pytest.approx(np.log(1e-14) / np.log(0.9), rel=0.25)
    assert runs.forgetting_steps(circuit, record, 50) == 50


def test_noise_is_gaussian_and_keyed_by_seed_sequence_row_and_column():
    record, noise = Record.of([np.zeros((20_000, 2))] * 2), Noise(np.array([1.0, 3.0]), seed=0)
    whole = noise.added(record.given, record.keys(np.arange(40_000)), 0)
    assert_allclose(np.cov(np.hstack(np.split(whole / [1, 3], 2)).T), np.eye(4), atol=0.03)
    assert np.mean(whole[:, 0] ** 4) == pytest.approx(3, abs=0.15)
    part = record.excerpt(np.array([20_005]), np.array([20_015]))
    assert_array_equal(noise.added(part.given[:, 1:], part.keys(np.arange(10)), 1), whole[20_005:20_015, 1:])
    assert (Noise(noise.sizes, seed=1).added(record.given[:10], record.keys(np.arange(10)), 0) != whole[:10]).all()


def test_many_sequences_are_run_a_few_at_a_time(monkeypatch):
    record = Record.of([waves(length, seed=length) for length in (5, 1, 9, 30, 2, 2, 7)])
    circuit = circuit_for(layer(), record)
    expected, ends = runs.features(circuit, record), runs.last_states(circuit, record)
    monkeypatch.setattr(sweep, "_VALUES_AT_ONCE", 2 * circuit.units)
    assert_array_equal(runs.features(circuit, record), expected)
    assert_array_equal(runs.last_states(circuit, record), ends)
