"""Factors over a vector of variables."""

from __future__ import annotations

from typing import Any

from sparsemap._base.arrays import (
    Array,
    Shape,
    as_scores,
    as_setting,
    check_not_boolean,
    check_shape,
    expand,
    move_axis,
)
from sparsemap._base.eager import eager
from sparsemap.factors.base import Factor
from sparsemap.variables import concatenate, holds_variables


class VectorFactor(Factor):
    """On an array it acts along `dim`, by default the last axis, and the other axes are the batch.

    In a graph it spans all the variables that it is given, which may be a list of arrays; with `dim`, there is
    one factor for each slice along that axis. `lengths`, or a `mask` that is False there, marks padding.
    """

    @eager
    def __init__(self, scores: Any, *, dim: int | None = None, lengths: Any = None, mask: Any = None) -> None:
        self._attach_vector(scores, dim, lengths, mask)

    def _attach_vector(self, scores: Any, dim: int | None, lengths: Any, mask: Any) -> Shape:
        """Keep the constructor's arguments, and return the shape in which the caller gave the scores."""
        if dim is not None:
            check_not_boolean(dim, "dim")
        in_graph = holds_variables(scores)
        scope = concatenate(scores, dim) if in_graph else as_scores(scores, "scores")
        given, rank, axis = tuple(scope.shape), scope.ndim, -1 if dim is None else dim
        if in_graph and dim is None:
            scope = scope if rank == 1 else scope.reshape(-1)
        elif not -rank <= axis < rank:
            raise ValueError(f"dim {axis} is out of range for shape {given}")
        elif axis % rank != rank - 1:
            self._axis = axis % rank - rank
            others = [other for other in range(rank) if other != axis % rank]
            scope = scope.transpose(*others, axis) if in_graph else move_axis(scope, axis, -1)
        self._attach(scope, 1)
        self._set("lengths", lengths)
        if mask is not None:
            self._set("mask", self._arrange(as_setting(mask, "mask"), given, "mask"), self._item, batch_first=False)
        return given

    def _arrange(self, array: Array, given: Shape, name: str) -> Array:
        """Lay out an array that broadcasts to the caller's scores as the factor sees them."""
        check_shape(array, given if self.scope is None else self._batch + given, name)
        leading = tuple(array.shape[: max(0, array.ndim - len(given))])
        if self.scope is not None and not self._slices:  # The factor spans all its variables, flat.
            return expand(array, leading + given).reshape(leading + self._item)
        if self._axis == -1:
            return array
        return move_axis(expand(array, leading + given), self._axis, -1)
