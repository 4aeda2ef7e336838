"""Pairwise scores."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsemap._base.arrays import as_scores, in_one_library
from sparsemap._base.eager import eager
from sparsemap._engine.description import Description, JoinOrder, OracleInputs
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.logic.logic import PairOracle
from sparsemap.factors.base import Factor
from sparsemap.variables import Variables, concatenate, holds_variables, store_of


class Pair(Factor):
    """Pairs of variables, with an extra score that counts when both are on.

    `weights[i]` is added to the score when `left[i]` and `right[i]` are both on. A positive weight draws the two
    together, and a negative one keeps them apart. `Solution.extra_marginals` says how often both are on.

    This factor is mostly used in a graph. There `left` and `right` are variables that broadcast against each other, and
    a pair that touches padding is ignored. On arrays of scores, the `n` pairs are independent of each other.

    **Compact form.** `(..., n, 2)`, the left and the right bit of each pair. On arrays, the marginals have that shape
    too.

    Args:
        left: `(..., n)`, the scores of each pair's first variable. In a graph, pass variables of any shape, or a list
            of them.
        right: The same for each pair's second variable.
        weights: The extra scores, which broadcast to the shape of the pairs, with or without the batch axes.
        lengths: `(...)`, the number of real pairs in each item. The rest are padding.
        mask: `(..., n)`, False for the pairs that are padding.

    Examples:
        Without a weight, the two marginals equal their scores. The weight raises them and pulls them together.

        >>> from sparsemap import Pair
        >>> Pair([0.5], [0.2], weights=0.0).solve().marginals.round(2).tolist()
        [[0.5, 0.2]]
        >>> Pair([0.5], [0.2], weights=0.4).solve().marginals.round(2).tolist()
        [[0.55, 0.55]]
    """

    @eager
    def __init__(self, left: Any, right: Any, weights: Any, *, lengths: Any = None, mask: Any = None) -> None:
        weights = as_scores(weights, "weights")
        if holds_variables(left) or holds_variables(right):
            sides = [concatenate(side, None) if holds_variables(side) else side for side in (left, right)]
            store = store_of(sides)
            try:
                stacked = np.stack(np.broadcast_arrays(*(side.literals for side in sides)), -1)
            except ValueError:
                raise ValueError(f"left and right do not broadcast: {sides[0].shape} and {sides[1].shape}") from None
            self._attach(Variables(store, stacked.reshape(-1, 2)), 2)
            shape = stacked.shape[:-1]
        else:
            xp, sides = in_one_library([left, right], "left and right")
            if sides[0].shape != sides[1].shape:
                raise ValueError(f"left and right differ in shape: {tuple(sides[0].shape)} and {tuple(sides[1].shape)}")
            shape = self._attach(xp.stack([xp.atleast_1d(side) for side in sides], -1), 2)[:1]
        self._add_extra("weights", weights, shape)
        self._set_padding(lengths, mask, self._item[0])

    def describe(self) -> Description:
        rule = "each variable is on or off"
        return self._description(
            rule, self._oracle_inputs, is_structure=False, join_order=JoinOrder.ROWS, family="Pair"
        )

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        return OracleInputs(PairOracle(), row_mask=settings.real(self._item[0]))
