"""Knapsacks."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from sparsemap._base.arrays import Array, Numbers
from sparsemap._base.eager import eager
from sparsemap._engine.description import Description, OracleInputs
from sparsemap._engine.parameters import Parameter
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.logic.logic import LinearOracle
from sparsemap.factors.matrices import OneRow
from sparsemap.factors.rows import RowFactor, free_if_missing, is_finite

RULE = "the total cost is within the budget"


class Knapsack(RowFactor):
    """``sum(costs * u) <= budget``, for u in [0, 1].

    `costs` has one entry for each variable of a factor, or broadcasts to the scores. `budget` is one number, or
    one for each batch item or slice. Both get gradients if they are tensors.
    """

    _options: ClassVar = {"given": "_given_shape"}

    @eager
    def __init__(
        self, scores: Any, costs: Any, budget: Any, *, dim: int | None = None, lengths: Any = None, mask: Any = None
    ) -> None:
        self._given_shape = self._attach_vector(scores, dim, lengths, mask)
        self._set_arranged("costs", np.nan if costs is None else costs)
        self._set("budget", np.nan if budget is None else budget, parameter=True)

    @eager
    def argmax(self) -> Array:
        """A maximiser of the score, which may be fractional. A graph's ``solve_map(exact=True)`` finds 0/1 ones."""
        return self._best_marginals()

    def describe(self) -> Description:
        costs = self._arranged_parameter("costs")._replace(matrix=OneRow("costs", self._item))
        parameters = costs, *(Parameter(name, (), of_rows=True) for name in ("least", "budget"))
        return self._describe_rows(RULE, self._oracle_inputs, (*parameters, *[Parameter("", ())] * 2), False)

    def _oracle_inputs(self, pins: Numbers | None, settings: SettingValues) -> OracleInputs:
        matrix, real = OneRow("costs", self._item).compress(settings), settings.real(self._item[0])
        budget = settings.numbers("budget")
        if not is_finite(matrix, real) or np.isnan(budget).any():
            raise ValueError("Knapsack's costs must be finite, and its budget must not be NaN")
        rounding, sides = (self._rounding("costs"), self._rounding("budget"), 0.0), (np.full(1, -np.inf), budget)
        return OracleInputs(LinearOracle(matrix, sides, None, free_if_missing(pins), rounding), part_mask=real)
