"""The usual block's loop over time as one step for autograd, which would otherwise sum a matrix at every step."""

from typing import Any

import torch
from torch import Tensor


class TanhRecurrence(torch.autograd.Function):
    """The states (time, batch, units) of r' = lerp(r, tanh(driven + r @ matrix.T), leak); a leak of None is 1."""

    @staticmethod
    def forward(context: Any, driven: Tensor, start: Tensor, matrix: Tensor, leak: Tensor | None) -> Tensor:
        states, state, transposed = driven.clone(memory_format=torch.contiguous_format), start, matrix.T.contiguous()
        for row in states.unbind():
            row.addmm_(state, transposed).tanh_()
            state = row if leak is None else torch.lerp(state, row, leak, out=row)
        context.save_for_backward(driven, start, matrix, leak, states)
        return states

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
        """Nothing here is in place, so that it can be differentiated again."""
        driven, start, matrix, leak, states = context.saved_tensors
        before = torch.cat([start[None], states[:-1]])
        slopes = 1 - states**2 if leak is None else leak * (1 - torch.tanh(driven + before @ matrix.T) ** 2)
        *earlier, carried = torch.zeros_like(start), *gradient.unbind()
        kept, changes = None if leak is None else 1 - leak, []
        for own, slope in zip(reversed(earlier), reversed(slopes.unbind()), strict=True):
            changes.append(carried * slope)
            carried = torch.addmm(own if kept is None else torch.addcmul(own, carried, kept), changes[-1], matrix)
        by_driven = torch.stack(changes[::-1])
        by_matrix = by_driven.flatten(0, 1).T @ before.flatten(0, 1) if context.needs_input_grad[2] else None
        return by_driven, carried, by_matrix, None
