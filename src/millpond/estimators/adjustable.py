"""The readout as one vector, for outside optimisers."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from millpond.arrays import Floats
from millpond.descriptions.options import check_among
from millpond.engine.record import Record
from millpond.estimators.incremental import Incremental
from millpond.estimators.values import check_values
from millpond.runtime.threads import count_jobs
from millpond.training import gradient
from millpond.training.rows import UNUSED, after_washout


class Adjustable(Incremental):
    def get_weights(self) -> Floats:
        """The readout as one vector: for each member, patch and output, the intercept and then the weights."""
        return np.concatenate([member.weights for member in self._fitted().members], axis=None)

    def set_weights(self, weights: Any) -> Self:
        """Use a vector like that of `get_weights`. An online readout goes on learning from it."""
        model, vector = self._fitted(), np.array(weights, float)
        sizes = np.cumsum([member.weights.size for member in model.members])
        if vector.shape != (sizes[-1],):
            networks, outputs, columns = model.members[0].weights.shape
            raise ValueError(
                f"weights must be a vector of {sizes[-1]} values, as from get_weights: an intercept and {columns - 1} "
                f"weights for each of {outputs} output(s) of {len(sizes) * networks} network(s); got shape "
                f"{vector.shape}."
            )
        check_values(vector[None], "weights")
        if np.array_equal(vector, self.get_weights()):
            return self
        # A starter stands in for the trained readout, and would hide the new one in the first rows.
        members = tuple(
            replace(member, weights=own.reshape(member.weights.shape), starter=None, starter_steps=0)
            for member, own in zip(model.members, np.split(vector, sizes[:-1]), strict=True)
        )
        if any(member.weights[..., 0].any() and not member.recipe.readout.intercept for member in members):
            raise ValueError("The readout has no intercept, so each output's first value must be 0.")
        if self._in_pieces and self._learns_online:
            pairs = zip(self.course_.pupils, members, strict=True)
            pupils = tuple(pupil.with_weights(member.weights) for pupil, member in pairs)
            self.course_ = replace(self.course_, pupils=pupils, opening=())
            self.__dict__.pop("_intake", None)
        self.model_ = replace(model, members=members)
        return self

    def _loss_gradient(self, record: Record, width: int, loss: Any) -> tuple[float, Floats]:
        members = self._fitted().members
        function = loss if callable(loss) else gradient.LOSSES[check_among("loss", loss, gradient.LOSSES)]
        washout = max(member.recipe.washout for member in members)
        used = (after_washout(record, washout) != UNUSED) & ~np.isnan(record.targets).all(axis=1)
        if not used.any():
            raise ValueError(f"No row with a target follows the washout of {washout}, so there is no loss.")
        return gradient.loss_gradient(members, record, used, width, function, count_jobs(self.n_jobs))
