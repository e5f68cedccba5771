"""The files that owners exchange, and what is refused."""

import numpy as np
import pytest
from stored_cases import mapping, regressor, reservoir

import millpond
from millpond import ESNClassifier, ModelFileError, federated
from millpond.federated import Agreement, Contribution, Summary

OWNERS = [mapping(200 + 50 * seed, seed) for seed in range(3)]


def agreed(model, owners=OWNERS):
    return federated.agree([federated.summarize(model, *owner) for owner in owners])


def through_file(message, path):
    message.save(path)
    return type(message).load(path)


def test_files_give_the_model_of_one_process(tmp_path):
    summaries = [through_file(federated.summarize(regressor(), *owner), tmp_path / "s") for owner in OWNERS]
    agreement = through_file(federated.agree(summaries[::-1]), tmp_path / "a")
    parts = [through_file(agreement.contribute(*owner), tmp_path / "c") for owner in OWNERS]
    assert agreement.fingerprint == agreed(regressor()).fingerprint
    assert np.array_equal(federated.merge(parts).coef_, federated.fit(regressor(), OWNERS).coef_)


@pytest.mark.parametrize("other", [agreed(regressor(random_state=1)), agreed(regressor(), OWNERS[:2])])
def test_another_network_or_normalisation_is_refused(other):
    agreement = agreed(regressor())
    with pytest.raises(ValueError, match="Contribution 1 comes from another network"):
        federated.merge([agreement.contribute(*OWNERS[0]), other.contribute(*OWNERS[1])])
    with pytest.raises(ValueError, match="than the agreement"):
        federated.merge([other.contribute(*OWNERS[1])], agreement=agreement)


def test_owners_who_name_different_models_are_refused():
    summaries = [federated.summarize(regressor(washout=i), *owner) for i, owner in enumerate(OWNERS)]
    with pytest.raises(ValueError, match="Summary 1 was made with washout=1"):
        federated.agree(summaries)
    assert federated.agree(summaries, regressor(washout=7)).blank.washout_ == 7


def test_the_same_data_is_refused_however_it_was_cut():
    agreement, (X, y) = agreed(regressor()), zip(*OWNERS, strict=True)
    with pytest.raises(ValueError, match="same data"):
        federated.merge([agreement.contribute(list(X), list(y)), agreement.contribute(list(X[::-1]), list(y[::-1]))])


def test_damaged_foreign_and_later_files_are_refused(tmp_path, monkeypatch):
    path, contribution = tmp_path / "a.stats", agreed(regressor()).contribute(*OWNERS[0])
    contribution.save(path)
    for kind in (Summary, Agreement):
        with pytest.raises(ModelFileError, match="its kind is 'statistics'"):
            kind.load(path)
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content)
    with pytest.raises(ModelFileError, match="damaged"):
        Contribution.load(path)
    with monkeypatch.context() as patch:
        patch.setattr("millpond.storage.file.VERSION", 99)
        contribution.save(path)
    with pytest.raises(ModelFileError, match="format 99"):
        Contribution.load(path)


def few_rows():
    X, y = OWNERS[0]
    one_gap = y.copy()
    one_gap[100, 1] = np.nan
    yield (X[:80], y[:80]), "60 rows, and 66 are needed"
    yield (X, one_gap), "1 rows that miss the same targets"
    yield (X, y, 1 + 1e6 * (np.arange(len(X)) == 50)), "1 rows, counted by their weight"


@pytest.mark.parametrize(("data", "reason"), list(few_rows()))
def test_statistics_that_would_reveal_rows_are_not_written(data, reason, tmp_path):
    contribution = agreed(regressor()).contribute(*data)
    with pytest.raises(ValueError, match=reason):
        contribution.save(tmp_path / "a")
    with pytest.raises(TypeError):
        millpond.save(contribution, tmp_path / "a")
    assert not list(tmp_path.iterdir())
    contribution.save(tmp_path / "a", allow_few_rows=True)
    assert Contribution.load(tmp_path / "a").rows == contribution.rows


def test_one_row_can_indeed_be_read_from_its_statistics():
    X, y = (each[:21] for each in OWNERS[0])
    agreement = agreed(regressor(normalize=None))
    factor = agreement.contribute(X, y).statistics[0].complete
    np.testing.assert_allclose(factor.triangle[0, -2:] / factor.triangle[0, 0], X[-1])


def test_a_rare_class_and_a_summary_of_few_rows_are_not_written(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(100, 5, 1)), ["common"] * 98 + ["rare"] * 2
    with pytest.raises(ValueError, match="2 sequences of the class rare"):
        agreed(ESNClassifier(reservoir()), [(X, y)]).contribute(X, y).save(tmp_path / "a")
    with pytest.raises(ValueError, match="3 values of a column"):
        federated.summarize(regressor(), X[0, :3], X[1, :3]).save(tmp_path / "a")
