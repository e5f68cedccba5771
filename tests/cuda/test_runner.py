import numpy as np
import pytest
from variants import SERIES

from millpond import Reservoir, ReservoirTransformer


@pytest.mark.parametrize(("weight", "most_launches"), [(1e-3, 3), (1.0, 6)], ids=["forgets", "never forgets"])
def test_a_long_run_is_cut_into_pieces_without_changing_it(gpu, monkeypatch, weight, most_launches):
    monkeypatch.setattr("millpond.cuda.runner.SHORTEST_PIECE", 6)
    monkeypatch.setattr(gpu, "multiprocessors", 8)
    launches, launch = [], gpu.launch
    monkeypatch.setattr(gpu, "launch", lambda *arguments: (launches.append(arguments[1]), launch(*arguments)))
    own = Reservoir(2, weights=weight * np.eye(2), activation="identity")
    model, data = ReservoirTransformer(own).fit(SERIES), [SERIES[:38], SERIES[:3], SERIES[50:62]]
    expected = np.vstack(model.transform(data))
    np.testing.assert_allclose(np.vstack(model.set_params(device="cuda").transform(data)), expected, atol=1e-13)
    assert launches[0] == 7
    assert 2 <= len(launches) <= most_launches


def test_runs_that_do_not_fit_together_take_turns(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "block_values", 600)
    model, data = ReservoirTransformer(Reservoir(3)).fit(SERIES), SERIES[:10].reshape(5, 2, 4)
    expected = model.transform(data)
    np.testing.assert_allclose(model.set_params(device="cuda").transform(data), expected, atol=1e-13)
