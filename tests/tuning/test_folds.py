import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from millpond import Validation, place_folds
from millpond.tuning.folds import STRATEGIES


def spans(lengths, washout, strategy, **options):
    """Each fold as (what it trains on, what it scores), in pairs of rows."""
    folds = place_folds(lengths, washout, Validation(strategy, **options))
    return [tuple([(span.start, span.stop) for span in part] for part in (fold.train, fold.runs)) for fold in folds]


def test_single_shot_scores_the_end():
    assert spans(110, 10, "single_shot", length=20) == [([(10, 90)], [(90, 110)])]


def test_walk_forward_slides_its_window():
    assert spans(110, 10, "walk_forward", folds=3, length=20, step=5) == [
        ([(10, 80)], [(80, 100)]),
        ([(15, 85)], [(85, 105)]),
        ([(20, 90)], [(90, 110)]),
    ]


def test_k_fold_leaves_out_its_interval_and_a_washout_after_it():
    assert spans(100, 10, "k_fold", folds=3, length=30) == [
        ([(50, 100)], [(10, 40)]),
        ([(10, 40), (80, 100)], [(40, 70)]),
        ([(10, 70)], [(70, 100)]),
    ]


def test_recycle_trains_on_everything_and_spreads_its_runs():
    assert spans(110, 10, "recycle", folds=3, length=20) == [([(10, 110)], [(at, at + 20)]) for at in (10, 50, 90)]


def test_train_length_keeps_the_latest_rows():
    assert spans([50, 50], 10, "single_shot", length=20, train_length=30) == [([(40, 50), (60, 80)], [(80, 100)])]


def test_a_drifting_series_is_scored_only_after_its_training_rows():
    for fold in place_folds(1000, 50, drifting=True):
        assert fold.train[-1].stop <= min(run.start for run in fold.runs)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 900), min_size=1, max_size=5),
    st.integers(0, 60),
    st.builds(
        Validation,
        st.sampled_from(STRATEGIES),
        **{name: st.just("auto") | st.integers(1, high) for name, high in [("folds", 6), ("length", 50), ("step", 50)]},
        train_length=st.none() | st.integers(1, 300),
    ),
    st.booleans(),
)
def test_folds_avoid_washouts_and_seams_and_only_recycle_scores_what_it_trains_on(lengths, washout, validation, closed):
    try:
        folds = place_folds(lengths, washout, validation, forecasting=closed)
    except ValueError as error:
        if "Too few rows" not in str(error):
            raise
        reject()
    position = np.concatenate([np.arange(length) for length in lengths])
    assert validation.folds in ("auto", len(folds)) or validation.strategy == "single_shot"
    for fold in folds:
        for span in (*fold.train, *fold.runs):
            assert position[span.start] >= washout
            assert (np.diff(position[span]) == 1).all()
        trained, scored = ([row for span in part for row in span] for part in (fold.train, fold.runs))
        assert len(set(trained)) == len(trained) <= (validation.train_length or np.inf)
        assert validation.strategy == "recycle" or not set(trained) & set(scored)
        assert validation.length == "auto" or max(map(len, fold.runs)) <= validation.length


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((100, 10, "shuffle"), "strategy"),
        ((100, 100, "auto"), "Too few rows"),
        ((100, 10, Validation("walk_forward", folds=3, length=30)), "fewer or shorter folds"),
        ((100, 10, Validation(folds=0)), "folds"),
        ((100, -1), "washout"),
        (([], 0), "lengths"),
        (([100, -5], 0), "lengths"),
        ((100.5, 0), "lengths"),
    ],
)
def test_folds_that_cannot_be_placed_say_why(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        place_folds(*arguments)
