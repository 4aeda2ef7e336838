"""Pairwise scores."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsemap._base.arrays import Numbers, Shape, as_scores, in_one_library
from sparsemap._ext.model.problem import Group
from sparsemap._ext.structures.logic.logic import PairOracle
from sparsemap.factors.base import Factor
from sparsemap.variables import Variables, concatenate, graph_of, holds_variables


class Pair(Factor):
    """Adds ``weights[i]`` to the score when ``left[i]`` and ``right[i]`` are both on.

    In a graph, `left` and `right` broadcast against each other, and `weights` to their shape, with or without
    the batch axes. A pair that touches padding is ignored.

    On arrays of shape ``(..., n)`` the pairs are independent, `lengths` or `mask` marks the real ones, and
    marginals and the compact form are ``(..., n, 2)``.
    """

    _rule = "each variable is on or off"
    _priority = 5

    def __init__(self, left: Any, right: Any, weights: Any, *, lengths: Any = None, mask: Any = None) -> None:
        weights = as_scores(weights, "weights")
        if holds_variables(left) or holds_variables(right):
            sides = [concatenate(side, None) if holds_variables(side) else side for side in (left, right)]
            graph = graph_of(sides)
            try:
                stacked = np.stack(np.broadcast_arrays(*(side._literals for side in sides)), -1)
            except ValueError:
                raise ValueError(f"left and right do not broadcast: {sides[0].shape} and {sides[1].shape}") from None
            self._attach(Variables(graph, stacked.reshape(-1, 2)), 2)
            shape = stacked.shape[:-1]
        else:
            xp, sides = in_one_library([left, right], "left and right")
            if sides[0].shape != sides[1].shape:
                raise ValueError(f"left and right differ in shape: {tuple(sides[0].shape)} and {tuple(sides[1].shape)}")
            shape = self._attach(xp.stack([xp.atleast_1d(side) for side in sides], -1), 2)[:1]
        self._add_extra("weights", weights, shape)
        self._set_padding(lengths, mask, self._literals.shape[1])

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        real = self._real(batch, self._literals.shape[1], settings)
        return Group(PairOracle(), self._literals, row_mask=real, extra_sizes=self._literals.shape[1:2])
