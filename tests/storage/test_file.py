import datetime
import os
import pickle
import warnings
from dataclasses import dataclass

import cases
import numpy as np
import pytest
import safetensors.numpy
from cases import layer, waves
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse

from millpond import Choice, ESNForecaster, ModelFileError, Range, Search, Validation, load, save
from millpond.storage import file


@pytest.fixture
def path(tmp_path):
    cases.forecaster().fit(waves()).save(tmp_path / "model.esn")
    return tmp_path / "model.esn"


def test_a_searched_model_keeps_its_options_trials_and_state(path):
    search = Search(3, validation=Validation("k_fold", folds=2))
    model = ESNForecaster(layer(leak_rate=Range(0.5, 1), activation=Choice("tanh", "sin")), search=search, ensemble=2)
    save(model.fit(waves()), path)
    again = load(path)
    assert repr(again) == repr(model)
    assert_equal([again.trials_, again.folds_], [model.trials_, model.folds_])
    assert_array_equal(again.forecast(9), model.forecast(9))
    assert_array_equal(ESNForecaster(**again.best_params_).fit(waves()).forecast(9), model.forecast(9))
    assert file.dump(again) == path.read_bytes()


def test_plain_values_come_back_as_they_were(path):
    values = {
        (1, "a"): [None, True, 2**70, np.nan, -np.inf, 'é"\n', range(1, 9, 2), datetime.date(2020, 1, 2)],
        "arrays": [np.arange(6.0).reshape(2, 3).T, np.zeros((0, 2)), np.array(["a", "bc"]), np.array([True])],
        "dates": np.array(["2020-01-01"], "datetime64[D]"),
    }
    save(values, path)
    assert_equal(load(path), values)


def test_a_graph_is_saved_as_the_matrix_that_it_stands_for(path):
    graph = pytest.importorskip("networkx").gnp_random_graph(20, 0.3, seed=0, directed=True)
    model = cases.forecaster(layer(topology=graph)).fit(waves())
    model.save(path)
    assert_array_equal(load(path).fit(waves()).forecast(5), model.forecast(5))


def test_any_changed_byte_and_any_truncation_is_refused_by_name(path):
    content = path.read_bytes()
    places = [*range(120), *range(120, len(content), 97), len(content) - 1]
    flipped = (content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :] for at in places)
    for damaged in (*flipped, *(content[:at] for at in places[::10]), content + b"\0"):
        path.write_bytes(damaged)
        with pytest.raises(ModelFileError, match=r"model\.esn"):
            load(path)


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", pickle.dumps([1]), safetensors.numpy.save({"a": np.ones(9)})])
def test_a_foreign_file_is_refused_by_name(path, content):
    path.write_bytes(content)
    with pytest.raises(ModelFileError, match=r"model\.esn is not a millpond model"):
        load(path)


def test_a_file_of_another_version_or_kind_says_so(path, monkeypatch):
    with pytest.raises(ModelFileError, match="it is a model file"):
        load(path, kind="statistics")
    monkeypatch.setattr(file, "VERSION", 0)
    with pytest.raises(ModelFileError, match="upgrade"):
        load(path)


@pytest.mark.parametrize("pick", [lambda block: block.sources, lambda block: block.recurrent.indices])
def test_a_bad_index_under_a_good_checksum_is_refused(path, pick):
    model = load(path)
    assert sparse.issparse(model.network_.blocks[0].recurrent)
    pick(model.network_.blocks[0])[0] = 10**6
    model.save(path)
    with pytest.raises(ModelFileError, match=r"model\.esn cannot be read"):
        load(path)


def test_a_failed_save_leaves_the_earlier_file_and_no_litter(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.esn"):
        cases.forecaster(random_state=1).fit(waves()).save(path)
    with pytest.raises(TypeError, match="cannot hold"):
        save(object(), path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_saving_follows_a_link_and_keeps_the_permissions(path):
    path.chmod(0o600)
    (link := path.with_name("link.esn")).symlink_to(path)
    save([1], link)
    assert (load(path), link.is_symlink(), path.stat().st_mode & 0o777) == ([1], True, 0o600)


@dataclass
class Squash:
    gain: float

    def __call__(self, x):
        return np.tanh(self.gain * x)


def test_saving_says_which_functions_loading_will_need(path):
    def softsign(x):
        return x / (1 + np.abs(x))

    model = cases.forecaster(layer(activation=softsign, state_activation=Squash(2))).fit(waves())
    with pytest.warns(UserWarning, match=r"functions=\{'Squash': \.\.\., 'softsign': \.\.\.\}"):
        model.save(path)
    with pytest.raises(ValueError, match="softsign"):
        load(path).forecast(1)
    assert_array_equal(load(path, functions={"softsign": softsign, "Squash": Squash(2)}).forecast(5), model.forecast(5))


def test_numpy_functions_and_those_that_only_drew_the_weights_are_not_needed(path):
    model = cases.forecaster(layer(activation=np.arctan, topology=lambda units, rng: np.eye(units))).fit(waves())
    with warnings.catch_warnings(action="error"):
        model.save(path)
    assert_array_equal(load(path).forecast(5), model.forecast(5))
