import naive
import numpy as np
import pytest
from cases import layer, waves
from numpy.testing import assert_allclose

from millpond.descriptions.recipe import Recipe
from millpond.engine.record import Record
from millpond.training import pooling, representation
from millpond.training.representation import Representation
from millpond.training.task import Task

# Sequences shorter than the washout, and ones that cross blocks.
SEQUENCES = [waves(rows, seed=rows) for rows in (1, 2, 1100, 5, 4, 300, 3)]
RECORD = Record.of(SEQUENCES)
CIRCUIT = Task.mapping(RECORD).circuit(Recipe(layer(7), normalize=None))


def activity(rows):
    cuts, changes = [len(rows) // 3, 2 * len(rows) // 3], np.abs(np.diff(rows, axis=0, prepend=rows[:1]))
    sizes = [part.sum(axis=0) / max(len(part), 1) for part in np.split(changes, cuts)]
    return np.log(
        1e-6 + np.array(sizes + [part.std(axis=0) if len(part) else 0 * rows[0] for part in np.split(rows, cuts)])
    )


POOLS = {
    "last": lambda rows: rows[-1],
    "mean": lambda rows: rows.mean(axis=0),
    "spread": lambda rows: rows.std(axis=0),
    "max": lambda rows: rows.max(axis=0),
    "min": lambda rows: rows.min(axis=0),
    "change": lambda rows: np.abs(np.diff(rows, axis=0)).sum(axis=0) / max(len(rows) - 1, 1),
    "thirds": lambda rows: np.repeat(rows, 3, axis=0).reshape(3, len(rows), -1).mean(axis=1),
    "activity": activity,
    "model": lambda rows: np.linalg.solve(rows[:-1].T @ rows[:-1] + np.eye(9), rows[:-1].T @ rows[1:, 7:]).T,
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(pooling, "block_rows", lambda _: 1)
    monkeypatch.setattr(representation, "_BATCH_VALUES", 600)
    monkeypatch.setattr(representation, "COST_PER_THREAD", 1)


def features(rows):
    return np.hstack([naive.states(CIRCUIT.networks[0].blocks[0], rows), rows])


def rows_of(view):
    return np.vstack([rows.copy() for _, rows in view.blocks(RECORD, 2)])


@pytest.mark.parametrize("washout", [0, 3])
def test_pools_equal_their_definitions(washout):
    kept = [[features(rows)[min(washout, len(rows) - 1) :] for rows in (x, x[::-1])] for x in SEQUENCES]
    wanted = [np.concatenate([pool(rows).ravel() for rows in both for pool in POOLS.values()]) for both in kept]
    assert_allclose(rows_of(Representation(CIRCUIT, tuple(POOLS), True, washout)), wanted, atol=1e-10)


def test_steps_see_both_directions():
    wanted = np.vstack([np.hstack([features(rows), features(rows[::-1])[::-1]]) for rows in SEQUENCES])
    assert_allclose(rows_of(Representation(CIRCUIT, (), True)), wanted, atol=1e-12)


@pytest.mark.parametrize("bidirectional", [False, True])
def test_a_part_is_some_columns_of_the_whole(bidirectional):
    whole, part = Representation(CIRCUIT, tuple(POOLS), True), Representation(CIRCUIT, ("model", "min"), bidirectional)
    assert_allclose(rows_of(whole)[:, part.columns_in(whole)], rows_of(part), atol=1e-12)
