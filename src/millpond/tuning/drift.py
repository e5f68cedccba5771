"""Whether a series drifts, so that the network should read and predict its differences.

A network that reads levels cannot follow them out of the range that it was trained on.
"""

import numpy as np

from millpond.arrays import Flags, Floats
from millpond.descriptions.recipe import Recipe
from millpond.descriptions.search import Validation
from millpond.runtime.threads import in_threads
from millpond.training.task import Task
from millpond.tuning.sizes import sampled, search_size, sized
from millpond.tuning.space import Space
from millpond.tuning.validator import Validator

_SEGMENTS = 8
_SLOW_SHARE = 0.4  # Of the variance, between segments. A random walk usually has twice that.
_STEADY = 0.92  # The correlation of the segments' means with time, for a trend under a larger swing.
_CLEARLY_BETTER = 0.1  # In decades of error.
_EXACT = -11.5  # A line, or a line plus a season, is continued to rounding either way.
_PROBES = ({"spectral_radius": 0.3, "input_scaling": 0.1}, {"spectral_radius": 0.9, "input_scaling": 0.5})


def may_drift(sequences: list[Floats]) -> Flags:
    """For each channel, whether its mean moves from one part of a sequence to the next."""
    between, total, steadiness = (np.zeros(sequences[0].shape[1]) for _ in range(3))
    time = np.arange(_SEGMENTS) - (_SEGMENTS - 1) / 2
    long_enough = [
        sequence[:: 1 + len(sequence) // 100_000] for sequence in sequences[:200] if len(sequence) >= _SEGMENTS
    ]
    for sequence in long_enough:
        means = np.array([segment.mean(axis=0) for segment in np.array_split(sequence, _SEGMENTS)])
        between, total = between + means.var(axis=0), total + sequence.var(axis=0)
        steadiness += (time @ (means - means.mean(axis=0)) / _SEGMENTS) ** 2 / time.var()
    varies = total > (1e-14 * np.abs(sequences[0][0])) ** 2
    return np.asarray(
        varies & ((between > _SLOW_SHARE * total) | ((steadiness > _STEADY**2 * between) & (between > 1e-3 * total)))
    )


def prefers_differences(levels: Task, differences: Task, recipe: Recipe, washout: int, jobs: int) -> bool:
    """Differences are the safe reading of a series that may drift; levels must forecast its later rows better."""
    size, space = search_size(levels), Space(recipe, len(levels.wiring.roles))
    validators = [
        Validator(sampled(task, size.steps, washout), Validation(), washout, None, drifting=True)
        for task in (levels, differences)
    ]

    def score(pair: tuple[Validator, dict[str, float]]) -> float:
        return pair[0].evaluate(sized(space.middle(leak_rate=1.0, **pair[1]), size)).score

    scores = np.reshape(
        in_threads(score, [(validator, probe) for validator in validators for probe in _PROBES], jobs),
        (2, -1),
    )
    by_levels, by_differences = scores.min(axis=1)
    return bool(by_differences < _EXACT or by_differences < by_levels + _CLEARLY_BETTER)
