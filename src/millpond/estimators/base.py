"""What the estimators share: options, the fitted state, and the model file."""

import functools
import os
import warnings
from contextlib import AbstractContextManager
from dataclasses import fields
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from millpond.descriptions.options import check_count, check_flag, check_kind
from millpond.descriptions.readout import Readout
from millpond.descriptions.recipe import Recipe
from millpond.descriptions.reservoirs import Reservoir
from millpond.descriptions.search import Search
from millpond.estimators.devices import Method
from millpond.estimators.display import Displayed
from millpond.estimators.inputs import Form
from millpond.estimators.summary import describe, metadata
from millpond.runtime import progress
from millpond.storage.file import save
from millpond.training.trained import Trained
from millpond.tuning.folds import Fold
from millpond.tuning.selection import Selection

_DEFAULTS = {"reservoir": Reservoir, "readout": Readout, "search": Search}


def draw_seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int(np.random.default_rng(random_state).integers(2**31))
    return check_count("random_state", random_state, 0)


def on_a_snapshot(method: Method) -> Method:
    """Let a method that only reads see one fit throughout, even if another thread fits meanwhile."""

    @functools.wraps(method)
    def call(self: Any, *arguments: Any, **options: Any) -> Any:
        snapshot = object.__new__(type(self))
        snapshot.__dict__ = vars(self).copy()
        return method(snapshot, *arguments, **options)

    return cast(Method, call)


class Estimator(BaseEstimator):
    """All that predicting needs is in `model_`, which a fit replaces in one step or not at all."""

    model_: Any

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. Nested names such as `reservoir__units` also work while the option is None."""
        for name, default in _DEFAULTS.items():
            if getattr(self, name, ...) is None and any(key.startswith(f"{name}__") for key in params):
                setattr(self, name, default())
        super().set_params(**params)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `millpond.load` reads."""
        self._fitted()
        save(self, path)

    def _fitted(self) -> Any:
        if "model_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self.model_

    def _option(self, name: str) -> Any:
        value = getattr(self, name)
        return _DEFAULTS[name]() if value is None and name in _DEFAULTS else value

    def _recipe(self) -> Recipe:
        """The options that a `Recipe` has, with a definite seed."""
        options = {field.name: self._option(field.name) for field in fields(Recipe) if field.name in vars(self)}
        options["random_state"] = draw_seed(options["random_state"])
        return Recipe(**options)

    def _input_form(self) -> Form:
        return self._fitted().inputs

    @property
    def n_features_in_(self) -> int:
        return self._input_form().channels

    @property
    def feature_names_in_(self) -> Any:
        form = self._input_form()
        if not (form.row_shape and form.names and all(isinstance(name, str) for name in form.names)):
            raise AttributeError("The model was fitted without column names.")
        return np.array(form.names, dtype=object)


class TunedEstimator(Estimator, Displayed):
    """An estimator whose `model_` has trained `members`, chosen by `millpond.tuning`."""

    trials_: list[dict[str, Any]]
    validation_score_: float | None
    folds_: list[Fold]

    def _search(self) -> Search:
        return check_kind("search", self._option("search"), Search)

    def _progress(self) -> AbstractContextManager[None]:
        return progress.bar() if check_flag("progress", self._search().progress) else progress.watching(progress.ignore)

    def _adopt(self, model: Any, selection: Selection, steps: list[int]) -> Self:
        washout = max(member.recipe.washout for member in selection.members)
        if short := [index for index, length in enumerate(steps) if length <= washout]:
            warnings.warn(
                f"{len(short)} of {len(steps)} sequences are no longer than the washout of {washout} steps and were "
                f"left out of training, the first being {short[:5]}. A shorter washout would use them.",
                stacklevel=4,
            )
        self.__dict__.update(
            model_=model, trials_=selection.trials, validation_score_=selection.score, folds_=selection.folds
        )
        return self

    def summary(self) -> str:
        """What the model reads, what it is made of and how it was chosen, for people."""
        return describe(self)

    def metadata(self) -> dict[str, Any]:
        """The facts behind `summary`, as values that JSON can hold."""
        return metadata(self)

    def clone(self, *, chosen: bool = False) -> Self:
        """An unfitted twin with the same options; with `chosen`, with the values that the fit chose for them."""
        return clone(type(self)(**self.best_params_) if chosen else self)

    def _settled(self, member: Trained) -> dict[str, Any]:
        """Options that are not part of a recipe, as they were chosen."""
        return {}

    @property
    def member_params_(self) -> list[dict[str, Any]]:
        """For each network of an ensemble, the options that rebuild it alone, without a search."""
        own = self.get_params(deep=False) | {"search": None, "ensemble": 1}
        chosen = [own | vars(member.recipe) | self._settled(member) for member in self._fitted().members]
        return [{name: options[name] for name in own if name in vars(self)} for options in chosen]

    @property
    def best_params_(self) -> dict[str, Any]:
        """The chosen options: `type(model)(**model.best_params_)` fits the same model without a search.

        After `Search(combine="mean")` these are the first seed's; `member_params_` has all.
        """
        return self.member_params_[0] | {name: self._option(name) for name in ("ensemble",) if name in vars(self)}

    @property
    def reservoir_(self) -> Any:
        """The architecture, with every option as it was chosen."""
        return self._fitted().members[0].recipe.reservoir

    @property
    def ridge_(self) -> float:
        return float(self._fitted().members[0].recipe.readout.ridge)

    @property
    def washout_(self) -> int:
        return int(self._fitted().members[0].recipe.washout)

    @property
    def network_(self) -> Any:
        """The drawn arrays, as a `millpond.network.Network`: of the first member, and of the first patch."""
        return self._fitted().members[0].circuit.networks[0]

    @property
    def coef_(self) -> Any:
        """The first member's readout weights, (outputs, features), with a leading axis for independent patches."""
        weights = self._fitted().members[0].weights
        return (weights[0] if len(weights) == 1 else weights)[..., 1:]

    @property
    def intercept_(self) -> Any:
        weights = self._fitted().members[0].weights
        return (weights[0] if len(weights) == 1 else weights)[..., 0]
