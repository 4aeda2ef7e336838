"""Factors over a vector of variables."""

from __future__ import annotations

from typing import Any

from sparsemap._base.arrays import Array, as_scores, as_setting, check_not_boolean, check_shape, expand, move_axis
from sparsemap.factors.base import Factor
from sparsemap.variables import concatenate, holds_variables


class VectorFactor(Factor):
    """On an array it acts along `dim`, by default the last axis, and the other axes are the batch.

    In a graph it spans all the variables that it is given, which may be a list of arrays; with `dim`, there is
    one factor for each slice along that axis. `lengths`, or a `mask` that is False there, marks padding.
    """

    def __init__(self, scores: Any, *, dim: int | None = None, lengths: Any = None, mask: Any = None) -> None:
        if dim is not None:
            check_not_boolean(dim, "dim")
        in_graph = holds_variables(scores)
        scope = concatenate(scores, dim) if in_graph else as_scores(scores, "scores")
        self._shape, self._flat = tuple(scope.shape), in_graph and dim is None
        dim, rank = -1 if dim is None else dim, len(self._shape)
        if self._flat:
            scope = scope if rank == 1 else scope.reshape(-1)
        elif not -rank <= dim < rank:
            raise ValueError(f"dim {dim} is out of range for shape {self._shape}")
        elif dim % rank != rank - 1:
            self._axis = dim % rank - rank
            others = [axis for axis in range(rank) if axis != dim % rank]
            scope = scope.transpose(*others, dim) if in_graph else self._move_axis(scope)
        (self._length,) = self._attach(scope, 1)
        self._set("lengths", lengths)
        if mask is not None:
            self._set("mask", self._arrange(as_setting(mask, "mask"), "mask"), (self._length,), batch_first=False)

    def _arrange(self, array: Array, name: str) -> Array:
        """Lay out an array that broadcasts to the caller's scores as the factor sees them."""
        batch = () if self._graph is None else self._batch
        check_shape(array, batch + self._shape, name)
        leading = tuple(array.shape[: max(0, array.ndim - len(self._shape))])
        if self._flat:
            return expand(array, leading + self._shape).reshape((*leading, self._length))
        if self._axis == -1:
            return array
        return move_axis(expand(array, leading + self._shape), self._axis, -1)
