"""Naming the class of each sequence, or of each step."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from millpond.arrays import Floats
from millpond.descriptions.online import OnlineReadout
from millpond.descriptions.options import (
    Choice,
    check_among,
    check_count,
    check_flag,
    check_kind,
    check_number,
    is_auto,
)
from millpond.descriptions.readout import Readout
from millpond.descriptions.recipe import Recipe
from millpond.engine.record import Record
from millpond.engine.stored import record_of
from millpond.errors import DivergenceError
from millpond.estimators.base import TunedEstimator, on_a_snapshot
from millpond.estimators.devices import on_its_device
from millpond.estimators.inputs import Data, Form
from millpond.estimators.labels import Labels, example_weights, read_sequences
from millpond.runtime.threads import count_jobs
from millpond.storage.tree import storable
from millpond.training.classification import ClassReadout, Examples
from millpond.training.pooling import POOLS
from millpond.training.stored_moments import input_task
from millpond.tuning.class_selection import select_classes
from millpond.tuning.class_validator import View

# The first sees when things happen, the next two only that they do, and the last how much, on any scale.
AUTO_REPRESENTATIONS = ("last+thirds+max+min", "mean+spread+max+min+change", "change", "activity")
_FIXED_READOUT = {"intercept": (True,), "increments": (False,), "activation": ("identity",), "solver": ("auto", "qr")}


@storable
@dataclass(frozen=True, eq=False)
class Classification:
    members: tuple[ClassReadout, ...]
    inputs: Form
    classes: Any
    temperature: float

    def __post_init__(self) -> None:
        check_number("temperature", self.temperature, above=True)
        if {member.weights.shape[1] for member in self.members} != {len(self.classes)}:
            raise ValueError("The readouts do not have one row for each class.")

    @property
    def per_step(self) -> bool:
        return not self.members[0].representation.pools

    def examples(self, X: Any, y: Any, sample_weight: Any = None, class_weight: Any = None) -> Examples:
        """More data in this model's channels and classes, of which it may lack some."""
        data = read_sequences(X, lazily=True).like(self.inputs, "ESNClassifier")
        labels = Labels.of(y, data, self.per_step)
        codes = labels.places_in(self.classes)
        if (codes < 0).any():
            raise ValueError(f"y has the label {labels.classes[labels.codes[codes.argmin()]]}, which the model lacks.")
        return _examples(data, replace(labels, classes=self.classes, codes=codes), sample_weight, class_weight)


def _examples(data: Data, labels: Labels, sample_weight: Any, class_weight: Any) -> Examples:
    weights = example_weights(sample_weight, data, labels)
    weights = weights * labels.class_weights(class_weight, weights)[labels.codes]
    return Examples(record_of(data.sequences), labels.codes, weights, len(labels.classes), labels.per_step)


def _options(value: Any) -> tuple[Any, ...]:
    return value.options if isinstance(value, Choice) else (value,)


def _pools(representation: Any) -> tuple[str, ...]:
    names = representation.split("+") if isinstance(representation, str) else representation
    if not (isinstance(names, list | tuple) and names):
        raise ValueError(f'representation must be a name, or names joined by "+"; got {representation!r}.')
    return tuple(dict.fromkeys(check_among("Each part of representation", name, POOLS) for name in names))


@storable
class ESNClassifier(ClassifierMixin, TunedEstimator):
    """An echo state network that labels sequences, or their steps. What is left at "auto" is cross-validated.

    Parameters
    ----------
    reservoir, readout, search
        As for `ESNRegressor`. The ridge acts on standardised features.
    representation
        How a sequence's states become one row: "last", "mean", "spread", "max", "min", "change", "thirds",
        "activity" or "model", several joined by "+", or a `Choice` of those.
    bidirectional
        Also run each sequence backwards. May be a `Choice`.
    class_weight
        None, "balanced", or a dict from label to weight.
    temperature
        Probabilities are softmax(scores / temperature). "auto" fits it to held-out scores.
    washout
        The steps at the start of each sequence that are not pooled, or not trained on. "auto" is none.
    normalize, ensemble, dtype, n_jobs, device, random_state
        As for `ESNRegressor`.

    Attributes
    ----------
    classes_
        The labels, in the order of the columns of `predict_proba`.
    best_params_, trials_, validation_score_
        The chosen options, a dict per evaluation, and the winner's held-out loss.
    """

    def __init__(
        self,
        reservoir: Any = None,
        *,
        representation: Any = "auto",
        bidirectional: Any = False,
        class_weight: Any = None,
        temperature: Any = "auto",
        readout: Any = None,
        search: Any = None,
        washout: Any = "auto",
        normalize: Any = "std",
        ensemble: int = 1,
        dtype: Any = "float64",
        n_jobs: int | None = None,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.reservoir = reservoir
        self.representation = representation
        self.bidirectional = bidirectional
        self.class_weight = class_weight
        self.temperature = temperature
        self.readout = readout
        self.search = search
        self.washout = washout
        self.normalize = normalize
        self.ensemble = ensemble
        self.dtype = dtype
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    @on_its_device
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on sequences of any lengths. `y` has a label for each sequence, or a series of labels for each."""
        data, jobs = read_sequences(X, lazily=True), count_jobs(self.n_jobs)
        labels = Labels.of(y, data).require_classes()
        examples = _examples(data, labels, sample_weight, self.class_weight)
        temperature = "auto" if is_auto(self.temperature) else check_number("temperature", self.temperature, above=True)
        options = (self._recipe(), self._views(labels.per_step), temperature, self._search(), self.ensemble)
        with self._progress():
            selection = select_classes(input_task(examples.record, jobs), examples, *options, jobs)
        model = Classification(tuple(selection.members), data.form, labels.classes, selection.temperature)
        self.__dict__.update(model_=model, trials_=selection.trials, validation_score_=selection.score)
        return self

    def _recipe(self) -> Recipe:
        recipe = super()._recipe()
        readout = check_kind("readout", recipe.readout, Readout)
        if isinstance(readout, OnlineReadout):
            raise ValueError("A classifier solves its readout at once, so it takes no OnlineReadout.")
        for name, allowed in _FIXED_READOUT.items():
            check_among(f"For a classifier, the readout's {name}", getattr(readout, name), allowed)
        check_among("For a classifier, the search's per_patch", self._search().per_patch, (False,))
        return replace(recipe, washout=0 if is_auto(self.washout) else check_count("washout", self.washout, 0))

    def _views(self, per_step: bool) -> list[View]:
        if is_auto(self.representation):
            pools = [()] if per_step else [_pools(each) for each in AUTO_REPRESENTATIONS]
        elif per_step:
            raise ValueError(
                "y has a label for each step, so there is no sequence to sum up: leave representation out. "
                "If each row of X is a sequence of one channel, pass X[:, :, None]."
            )
        else:
            pools = [_pools(each) for each in _options(self.representation)]
        return [View(own, check_flag("bidirectional", both)) for own in pools for both in _options(self.bidirectional)]

    def _settled(self, member: Any) -> dict[str, Any]:
        view = View(member.representation.pools, member.representation.bidirectional)
        return view.options | {"temperature": self._fitted().temperature}

    @property
    def classes_(self) -> Any:
        return self._fitted().classes

    @on_its_device
    def _scores(self, X: Any) -> tuple[Floats, Data]:
        model, jobs = self._fitted(), count_jobs(self.n_jobs)
        data = read_sequences(X).like(model.inputs, type(self).__name__)
        record = Record.of(data.sequences)
        scores = np.mean([member.scores(record, jobs) for member in model.members], axis=0)
        if not np.isfinite(scores).all():
            raise DivergenceError("The class scores overflowed: X is far outside the range of the training data.")
        return scores, data

    def _restore(self, values: Any, data: Data, names: tuple[Any, ...]) -> Any:
        """Values of steps take the form of the sequences that they belong to."""
        if not self.model_.per_step:
            return values
        library, parts = data.form.library, np.split(values, np.cumsum(data.lengths)[:-1])
        if library != "pandas" and (library != "polars" or values.dtype == object):
            library = "numpy"
        names = names if library == "pandas" else tuple(map(str, names))
        return Form(data.form.container, values.shape[1:], library, names).restore(parts, data.indexes)

    @on_a_snapshot
    def predict(self, X: Any) -> Any:
        """The most probable label of each sequence; or of each step, if the model was fitted so."""
        scores, data = self._scores(X)
        return self._restore(self.classes_[scores.argmax(axis=1)], data, ("label",))

    @on_a_snapshot
    def predict_proba(self, X: Any) -> Any:
        """The probability of each of `classes_`."""
        scores, data = self._scores(X)
        return self._restore(softmax(scores / self.model_.temperature, axis=1), data, tuple(self.classes_))

    @on_a_snapshot
    def decision_function(self, X: Any) -> Any:
        """The readout's score for each class; with two classes, the second's less the first's."""
        scores, data = self._scores(X)
        if len(self.classes_) == 2:
            return self._restore(scores[:, 1] - scores[:, 0], data, ("score",))
        return self._restore(scores, data, tuple(self.classes_))

    @on_a_snapshot
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of sequences, or of all steps, that are labelled rightly."""
        scores, data = self._scores(X)
        labels = Labels.of(y, data, self.model_.per_step)
        right = scores.argmax(axis=1) == labels.places_in(self.classes_)
        return float(np.average(right, weights=example_weights(sample_weight, data, labels)))
