import datetime
import decimal
import hashlib
import pickle
import uuid
import warnings
from dataclasses import dataclass

import cases
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from cases import layer, waves
from numpy.testing import assert_array_equal, assert_equal
from safetensors.numpy import load_file
from scipy import sparse

from millpond import (
    Choice,
    ESNForecaster,
    ModelFileError,
    OnlineReadout,
    Range,
    Search,
    Validation,
    federated,
    load,
    save,
)
from millpond.storage import container, file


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


def test_the_function_saves_samples_that_were_just_learnt(path):
    model = cases.forecaster(readout=OnlineReadout()).fit(waves(300))
    for row in waves(5, seed=1):
        model.partial_fit(row)
    save(model, path)
    assert_array_equal(load(path).forecast(5), model.forecast(5))


def test_plain_values_come_back_as_they_were(path):
    values = {
        (1, "a"): [None, True, 2**70, np.nan, -np.inf, 'é"\n', range(1, 9, 2), datetime.date(2020, 1, 2)],
        "arrays": [np.arange(6.0).reshape(2, 3).T, np.zeros((0, 2)), np.array(["a", "bc"]), np.array([True])],
        "dates": np.array(["2020-01-01"], "datetime64[D]"),
        "labels": [
            b"\xff",
            np.array([b"a", b"bc"]),
            decimal.Decimal("1.10"),
            uuid.UUID(int=5),
            datetime.timedelta(-1, 2),
        ],
        np.datetime64("2020-01-01T05"): [np.arange(3, dtype=">f8"), np.arange(9)[::2], np.array(2, np.int8)],
    }
    file.write(values, path, "model")
    again = file.read(path, "model", None, dict)
    assert_equal(again, values)
    assert np.isfortran(again["arrays"][0])


def test_pandas_labels_come_back_as_they_were(path):
    labels = [*pd.cut([0.5, 1.5], 2), *pd.period_range("2020-01", periods=2, freq="Q")]
    file.write(labels, path, "model")
    assert file.read(path, "model", None, list) == labels


def test_the_safetensors_library_reads_the_arrays_and_the_checksum_is_as_documented(path):
    assert any(np.array_equal(each, load(path).model_.members[0].weights) for each in load_file(path).values())
    assert load_file(path)["sha256"].tobytes() == hashlib.sha256(path.read_bytes()[:-32]).digest()


def test_an_array_that_changes_during_a_save_does_not_spoil_the_checksum(path):
    array = np.zeros(100_000)
    with path.open("wb") as opened:
        for piece in container.pack("text", {"0": array}):
            array += 1
            opened.write(piece)
    with path.open("rb") as opened:
        assert np.ptp(container.unpack(opened)[1]["0"]) > 0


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


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps([1]), safetensors.numpy.save({"a": np.ones(9)})])
def test_a_foreign_file_is_refused_by_name(path, content):
    path.write_bytes(content)
    with pytest.raises(ModelFileError, match=r"model\.esn cannot be read .*: it is (another kind of file|empty)"):
        load(path)


def test_a_folder_and_a_missing_file_are_refused_by_name(path):
    for other in (path.parent, path.with_name("absent.esn")):
        with pytest.raises(OSError, match=other.name):
            load(other)


def test_a_file_of_another_version_or_kind_says_so(path, monkeypatch):
    with pytest.raises(ModelFileError, match="its kind is 'model'"):
        federated.Contribution.load(path)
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


def test_only_an_estimator_or_a_stream_is_a_model(path):
    with pytest.raises(TypeError, match="not a list"):
        save([1], path)
    file.write([1], path, "model")
    with pytest.raises(ModelFileError, match="not a list"):
        load(path)


def test_a_file_cannot_name_a_module_to_import(path):
    model = load(path)
    object.__setattr__(model.model_.origins.form, "library", "this")
    model.save(path)
    with pytest.raises(ModelFileError, match="Form"):
        load(path)


def test_row_starts_that_scipy_would_let_through_are_refused(path):
    matrix = sparse.csr_array((3, 3))
    matrix.indptr[1] = 10**6
    save(ESNForecaster(layer(3, weights=matrix)), path)
    with pytest.raises(ModelFileError, match="bad indices"):
        load(path)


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
