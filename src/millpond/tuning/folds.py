"""Where the validation folds fall. Nothing here looks at data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from millpond.arrays import Ints
from millpond.descriptions.options import check_among, check_count, check_kind, is_auto
from millpond.descriptions.search import Validation
from millpond.storage.tree import storable

STRATEGIES = ("auto", "recycle", "single_shot", "walk_forward", "k_fold")
MAX_FOLDS = 1000

_Span = tuple[int, int]
_USUAL_FOLDS = 4
_LONGEST_USUAL_RUN = 150
_LONG_RECORD = 6000  # From here on, a fifth of the rows is enough to score on.
_STRETCHES = 24
_RUNS = 24


@storable
@dataclass(frozen=True)
class Fold:
    """Rows are numbered through all the sequences, laid end to end. No range crosses from one to the next."""

    train: tuple[range, ...]
    runs: tuple[range, ...]


def as_validation(validation: Validation | str) -> Validation:
    validation = check_kind(
        "validation", Validation(validation) if isinstance(validation, str) else validation, Validation
    )
    check_among("The validation strategy", validation.strategy, STRATEGIES)
    return validation


def place_folds(
    lengths: int | Sequence[int] | Ints,
    washout: int,
    validation: Validation | str = "auto",
    *,
    forecasting: bool = True,
    drifting: bool = False,
) -> list[Fold]:
    """The rows that each fold trains on and the runs that it scores.

    `lengths` are the sequences' numbers of steps; a forecaster makes one step fewer than it has rows. Only "auto"
    looks at the last two arguments: it scores overlapping runs when `forecasting`, and only rows later than the
    training rows when the series is `drifting`.
    """
    validation, lengths = as_validation(validation), np.atleast_1d(lengths)
    if lengths.dtype.kind != "i" or lengths.ndim != 1 or (lengths < 0).any():
        raise ValueError(f"lengths must be one whole number of steps, or one for each sequence; got {lengths}.")
    usable = np.maximum(lengths - check_count("washout", washout, 0), 0)
    rows = int(usable.sum())
    if validation.strategy == "auto":
        longest = int(usable.max())
        usual = max(1, min(rows // 10, _LONGEST_USUAL_RUN, longest)) if forecasting else max(1, rows // _RUNS)
        length = _count("length", validation.length, usual)
        spans = _held_out_stretches(rows, length, validation, overlap=forecasting, drifting=drifting)
    else:
        spans = _racca_magri(rows, washout, validation)
    limit = rows if validation.train_length is None else check_count("train_length", validation.train_length)
    ends = np.cumsum(usable)
    folds = [
        Fold(_located(_latest(train, limit), lengths, ends), _located(runs, lengths, ends)) for train, runs in spans
    ]
    if not all(fold.train and fold.runs for fold in folds):
        raise ValueError(f"Too few rows to validate on: {rows} are left after the washout, which leaves a fold empty.")
    return folds


def _count(name: str, value: Any, usual: int) -> int:
    return usual if is_auto(value) else check_count(name, value, high=MAX_FOLDS if name == "folds" else np.inf)


def _racca_magri(rows: int, washout: int, validation: Validation) -> list[tuple[list[_Span], list[_Span]]]:
    strategy = validation.strategy
    folds = 1 if strategy == "single_shot" else _count("folds", validation.folds, _USUAL_FOLDS)
    length = _count("length", validation.length, max(1, min(rows // (2 * folds + 2), _LONGEST_USUAL_RUN)))
    spread = (rows - length) // max(folds - 1, 1)
    step = _count("step", validation.step, max(1, spread) if strategy == "recycle" else length)
    first = rows - (folds - 1) * step - length
    if first < (strategy in ("single_shot", "walk_forward")):
        raise ValueError(
            f"Too few rows for {folds} fold(s) of {length} rows, {step} apart: {rows} are left after the washout. "
            "Use fewer or shorter folds."
        )
    runs = [(first + fold * step, first + fold * step + length) for fold in range(folds)]
    if strategy == "recycle":
        return [([(0, rows)], [run]) for run in runs]
    if strategy == "k_fold":
        return [([(0, start), (stop + washout, rows)], [(start, stop)]) for start, stop in runs]
    return [([(start - first, start)], [(start, stop)]) for start, stop in runs]


def _held_out_stretches(
    rows: int, length: int, validation: Validation, overlap: bool, drifting: bool
) -> list[tuple[list[_Span], list[_Span]]]:
    """A long record gives up a fifth of its rows once. A short one takes turns, so that every row is scored."""
    folds = _count("folds", validation.folds, 1 if rows >= _LONG_RECORD and not drifting else _USUAL_FOLDS)
    if drifting:
        edges = np.linspace(rows // 2, rows, folds + 1).astype(int).tolist()
        held = [[(edges[fold], edges[fold + 1])] for fold in range(folds)]
    else:
        turns = 5 if folds == 1 else folds
        count = turns * max(1, min(_STRETCHES // folds, rows // (turns * length)))
        edges = np.linspace(0, rows, count + 1).astype(int).tolist()
        held = [
            [(edges[i], edges[i + 1]) for i in range(turns - 1 - fold, count, turns)] for fold in reversed(range(folds))
        ]
    scored = sum(stop - start for stretches in held for start, stop in stretches)
    step = _count("step", validation.step, max(1, length // 4, scored // _RUNS) if overlap else length)
    result = []
    for stretches in held:
        runs = [
            (max(start, end - length), end) for start, stop in stretches for end in _run_ends(start, stop, length, step)
        ]
        cuts = [0, *(edge for stretch in stretches for edge in stretch), rows]
        train = list(zip(cuts[::2], cuts[1::2], strict=True))
        result.append((train[:1] if drifting else train, runs))
    return result


def _run_ends(start: int, stop: int, length: int, step: int) -> list[int]:
    return sorted(range(stop, start + length - 1, -step)) or [stop]


def _latest(spans: list[_Span], limit: int) -> list[_Span]:
    kept = []
    for start, stop in reversed(spans):
        kept.append((max(start, stop - limit), stop))
        limit -= max(0, stop - kept[-1][0])
    return kept[::-1]


def _located(spans: list[_Span], lengths: Ints, ends: Ints) -> tuple[range, ...]:
    """From positions among the rows after the washouts to rows of the record, cut where sequences end."""
    offsets, ranges = np.cumsum(lengths) - ends, []
    for start, stop in spans:
        while start < stop:
            sequence = np.searchsorted(ends, start, side="right")
            end = min(stop, int(ends[sequence]))
            ranges.append(range(start + offsets[sequence], end + offsets[sequence]))
            start = end
    return tuple(ranges)
