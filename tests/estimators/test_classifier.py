import datetime
from dataclasses import replace

import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import layer
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from millpond import Choice, Deep, DivergenceError, ESNClassifier, Range, Readout, Reservoir, Search, Validation, load
from millpond.training.classification import class_statistics, solve_classes
from millpond.training.statistics import merged


def tones(count, seed, noise=0.3):
    """Ragged sines of three frequencies, beside a channel of noise."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 3
    phases = [np.arange(rng.integers(15, 40)) * (0.3 + 0.3 * label) + rng.uniform(0, 7) for label in labels]
    return [np.outer(np.sin(each), [1, 0]) + noise * rng.normal(size=(len(each), 2)) for each in phases], labels


(X, Y), (X_TEST, Y_TEST) = tones(45, 0), tones(90, 1)
DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 3)]
STEP_LABELS = [np.where(np.roll(rows[:, 0], 1) > 0, "up", "down") for rows in X]


def fixed(units=12, **options):
    usual = {"representation": "spread+change", "readout": Readout(0.5), "temperature": 0.2}
    return ESNClassifier(layer(units), **usual | options)


def naive_features(model, rows):
    shift, scale = naive.scaling(np.vstack(X))
    inputs = (rows - shift) / scale
    return np.hstack([naive.states(model.network_.blocks[0], inputs), inputs])


def naive_scores(rows, labels, weights, ridge):
    mean = np.average(rows, axis=0, weights=weights)
    deviation = np.sqrt(np.average((rows - mean) ** 2, axis=0, weights=weights))
    rows = rows / (deviation + 0.01 * np.median(deviation) + 1e-6 * (1 + np.abs(mean)))
    slopes, constants = naive.ridge(rows, 1.0 * (labels[:, None] == np.unique(labels)), ridge, weights=weights)
    return rows @ slopes + constants


@pytest.mark.parametrize("units", [5, 60])
def test_scores_equal_a_naive_twin(units):
    weights = np.random.default_rng(0).uniform(0, 2, len(Y))
    model = fixed(units, representation="mean", bidirectional=True, class_weight={0: 3.0}).fit(X, Y, weights)
    rows = np.array(
        [np.r_[naive_features(model, x).mean(axis=0), naive_features(model, x[::-1]).mean(axis=0)] for x in X]
    )
    scores = naive_scores(rows, Y, weights * np.where(Y == 0, 3, 1), 0.5)
    assert_allclose(model.decision_function(X), scores, atol=1e-9)
    assert_allclose(model.predict_proba(X), np.exp(scores / 0.2) / np.exp(scores / 0.2).sum(axis=1)[:, None], atol=1e-9)


def test_labels_of_steps_equal_a_naive_twin():
    model = fixed(representation="auto", bidirectional=True, washout=2).fit(X, STEP_LABELS)
    rows = np.vstack([np.hstack([naive_features(model, x), naive_features(model, x[::-1])[::-1]]) for x in X])
    weights = np.concatenate([1.0 * (np.arange(len(x)) >= 2) for x in X])
    scores = naive_scores(rows, np.concatenate(STEP_LABELS), weights, 0.5)
    assert_allclose(np.concatenate(model.decision_function(X)), scores[:, 1] - scores[:, 0], atol=1e-9)
    assert [len(labels) for labels in model.predict(X)] == [len(x) for x in X]


def test_defaults_learn_are_calibrated_and_can_be_refitted_and_saved(tmp_path):
    model = ESNClassifier().fit(X, Y)
    chances = model.predict_proba(X_TEST)
    assert model.score(X_TEST, Y_TEST) > 0.93
    assert abs(chances.max(axis=1).mean() - model.score(X_TEST, Y_TEST)) < 0.08
    twin = model.clone(chosen=True).fit(X, Y)
    assert (twin.trials_, "Represents" in twin.summary()) == ([], True)
    model.save(tmp_path / "m.esn")
    for other in (twin, load(tmp_path / "m.esn")):
        assert_array_equal(other.predict_proba(X_TEST), chances)


def test_random_labels_give_no_confidence():
    model = ESNClassifier(layer(60)).fit(X_TEST, np.random.default_rng(0).integers(2, size=len(X_TEST)))
    assert model.predict_proba(X).max(axis=1).mean() < 0.7


def test_one_long_sequence_keeps_its_index():
    frame = pd.DataFrame(np.vstack(X), columns=["a", "b"], index=np.arange(sum(map(len, X))) * 2)
    labels = np.where(frame["a"].shift(2) > 0, "up", "down")
    model = ESNClassifier(Reservoir(30), search=Search(6)).fit(frame[:800], labels[:800])
    assert model.score(frame[800:], labels[800:]) > 0.9
    assert model.predict(frame[["b", "a"]]).index.equals(frame.index)
    assert list(model.predict_proba(frame).columns) == ["down", "up"]
    assert model.predict(pl.DataFrame(frame.to_dict("list"))).to_list() == model.predict(frame).tolist()


@pytest.mark.parametrize(
    "names",
    [["b", "a", "ç"], [0.5, -1.5, 7.0], [1, "1", (2, "x")], [(0, 1), (1, 0), (1, 1)], DAYS],
)
def test_labels_of_any_type_come_back_and_are_saved(names, tmp_path):
    fixed().fit(X, [names[label] for label in Y]).save(tmp_path / "m.esn")
    assert list(load(tmp_path / "m.esn").predict(X)) == [names[label] for label in fixed().fit(X, Y).predict(X)]


def test_every_container_gives_the_same_model():
    cut = [rows[:15] for rows in X]
    wanted = fixed().fit(cut, Y).predict_proba(cut)
    for data in (np.stack(cut), pd.Series(cut), [rows.tolist() for rows in cut], [pl.DataFrame(rows) for rows in cut]):
        assert_array_equal(fixed().fit(data, pd.Series(Y, Y[::-1], "category")).predict_proba(data), wanted)


def test_balanced_weights_equal_repeating_the_rare_class():
    rare, common = [0, 3, 6], list(range(1, 28, 3))
    weighted, repeated = (
        fixed(normalize=None, class_weight=weight, readout=Readout(ridge)).fit([X[i] for i in rows], Y[rows])
        for rows, weight, ridge in ((rare + common, "balanced", 1.0), (3 * rare + common, None, 1.5))
    )
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-9)


def test_merged_statistics_give_the_pooled_readout():
    model = fixed(60).fit(X, Y)
    member = model.model_.members[0]
    parts = [model.model_.examples(X[label::3], Y[label::3]) for label in range(3)]
    weights = solve_classes(merged([class_statistics(member.representation, part) for part in parts]), 0.5)
    assert_allclose(
        replace(member, weights=weights).scores(parts[0].record), model.decision_function(X[::3]), atol=1e-9
    )


def test_ranges_and_choices_are_searched():
    model = ESNClassifier(
        Deep([layer(Choice(5, 15), leak_rate=Range(0.3, 0.6)), layer(5)]),
        representation=Choice("last", "model"),
        bidirectional=Choice(False, True),
        readout=Readout([0.1, 10.0]),
        search=Search(5, seeds=2, combine="mean", validation=Validation(folds=3, metric="log_loss")),
        ensemble=2,
    ).fit(X, Y)
    assert (model.best_params_["representation"], model.ridge_ in (0.1, 10.0)) == ("model", True)
    assert 0.3 <= model.reservoir_.parts[0].leak_rate <= 0.6
    assert len({member.recipe.random_state for member in model.model_.members}) == 4
    assert sum(trial["stage"] != "final" for trial in model.trials_) == 10


def test_pipelines_and_cross_validation_take_ragged_lists():
    pipeline = make_pipeline(FunctionTransformer(lambda sequences: [rows[:, :1] for rows in sequences]), fixed())
    assert cross_val_score(pipeline, X, Y, cv=3, scoring="roc_auc_ovr").min() > 0.9
    search = GridSearchCV(fixed(), {"representation": ["last", "change"], "reservoir__units": [12]}, cv=3).fit(X, Y)
    assert search.best_params_["representation"] == "change"


def test_tiny_and_constant_data():
    assert list(ESNClassifier(layer(5)).fit([X[0][:1], X[1][:1]], ["a", "b"]).classes_) == ["a", "b"]
    flat = [np.ones((5, 1))] * 8
    assert_array_equal(ESNClassifier(layer(5)).fit(flat, [0, 0] + [1] * 6).predict(flat), 1)


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, Y[:-1], "44 values, and X has 45 sequence"),
        ({}, 0 * Y, "one class"),
        ({}, [None, *Y[1:]], "missing label"),
        ({}, np.linspace(0, 1, 45), "continuous"),
        ({}, np.eye(3)[Y], "one value for each sequence"),
        ({}, STEP_LABELS, "leave representation out"),
        ({"representation": "mean+median"}, Y, "must be one of"),
        ({"class_weight": {"0": 2}}, Y, "class_weight names"),
        ({"class_weight": {0: 0, 1: 0, 2: 0}}, Y, "no weight"),
        ({"readout": Readout(increments=True)}, Y, "increments"),
        ({"temperature": "auto", "search": Search(validation="recycle")}, Y, "strategy"),
    ],
)
def test_bad_input_names_its_cause(options, labels, message):
    with pytest.raises(ValueError, match=message):
        fixed(**options).fit(X, labels)


def test_divergence_is_an_error():
    with pytest.raises(DivergenceError):
        ESNClassifier(layer(activation="identity", spectral_radius=1e4)).fit(X, Y)


@parametrize_with_checks(
    [ESNClassifier(layer(8), readout=Readout(0.1), temperature=0.2)],
    expected_failed_checks=lambda _: {
        "check_methods_sample_order_invariance": "A matrix is one sequence, and a state depends on earlier rows.",
        "check_methods_subset_invariance": "A matrix is one sequence, and a state depends on earlier rows.",
        "check_sample_weight_equivalence_on_dense_data": "Repeating a row changes the later states.",
        "check_fit1d": "A one-dimensional input is one channel.",
    },
    xfail_strict=True,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("units", [5, 60])
def test_both_solvers_give_the_same_weighted_readout(units):
    rng = np.random.default_rng(0)
    sequences, labels, weights = list(rng.normal(size=(40, 6, 2))), np.arange(40) % 3, rng.uniform(0, 2, 40)
    options = {"representation": "mean+max", "temperature": 1.0}
    models = [ESNClassifier(layer(units), readout=Readout(0.1, solver=own), **options) for own in ("auto", "qr")]
    assert_allclose(*(model.fit(sequences, labels, weights).predict_proba(sequences) for model in models), atol=1e-9)


def test_a_fault_among_short_sequences_is_placed():
    sequences = np.zeros((9, 4, 2))
    sequences[7, 3, 1] = np.nan
    with pytest.raises(ValueError, match="Sequence 7 of X contains NaN at row 3"):
        ESNClassifier().fit(sequences, np.arange(9) % 2)
