"""Knapsacks."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from sparsemap._backends.dispatch import as_constant
from sparsemap._base.arrays import Array, Numbers, item_name
from sparsemap._base.eager import eager
from sparsemap._engine.batch import Clamp
from sparsemap._engine.description import Description, OracleInputs
from sparsemap._engine.parameters import Parameter
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.logic.logic import KnapsackOracle, LinearOracle
from sparsemap.factors.logic import clamp
from sparsemap.factors.matrices import OneRow
from sparsemap.factors.rows import ABSENT, RowFactor, free_if_missing, is_finite

RULE = "the total cost is within the budget"
# The oracle's table has at most this many bytes: for each unit of budget, 16 and one for each variable.
MAX_TABLE = 2**27
LARGEST_COST = 2**53  # From here on, a float cannot tell whole numbers apart.


class Knapsack(RowFactor):
    """Selections whose total cost is within a budget.

    By default, a variable may be taken in part. The marginals `u` are then any point in `[0, 1]` with
    `sum(costs * u) <= budget`, as in a `Linear` with one constraint. The costs and the budget get gradients if they are
    tensors, by the rules that `Linear` describes. There is no `topk` or distribution.

    With `integral=True`, the marginals are a mixture of 0/1 selections that each fit the budget. Then `argmax` solves
    the 0/1 knapsack problem exactly, and there are `topk` and a distribution. The costs and the budget cannot get
    gradients.

    **Compact form.** Any point within the budget, in the shape of the scores. With `integral=True` it is 0/1.

    **Rounding.** Whole numbers count as exact, and any other cost or budget counts within the rounding of its dtype. So
    float32 costs of 3.13 and 4.27 fit a budget of 7.4.

    **Size.** `integral=True` uses dynamic programming over the budget. The costs and the budget are first divided by
    the costs' greatest common divisor, and the size of each negative cost is added to the budget. `(n + 16) * budget`
    may then be at most `2**27`.

    Args:
        scores: `(..., n)`, one score for each variable. In a graph, pass variables or a list of them.
        costs: `(n,)`, the cost of each variable, or an array that broadcasts to the scores. Costs may be negative.
        budget: A number, or one for each item. In a graph with `dim`, there may also be one for each factor.
        integral: Allow only mixtures of 0/1 selections. The costs must then be whole numbers.
        dim: The axis that holds the `n` variables, by default the last. In a graph, the default is one factor over all
            the given variables, and `dim` makes one factor for each vector along that axis.
        lengths: `(...)`, the number of real variables in each item. The rest are padding.
        mask: Booleans that broadcast to the scores, False for padding.

    Examples:
        >>> from sparsemap import Knapsack
        >>> scores, costs = [3.0, 4.0, 2.0], [1, 2, 2]
        >>> Knapsack(scores, costs, budget=2).argmax().round(2).tolist()
        [1.0, 0.5, 0.0]
        >>> Knapsack(scores, costs, budget=2, integral=True).argmax().tolist()
        [0, 1, 0]

        The gradient of the value for the budget is the gain for each further unit of budget.

        >>> import torch
        >>> budget = torch.tensor(2.0, requires_grad=True)
        >>> Knapsack(torch.tensor([3.0, 2.0]), [1.0, 2.0], budget).solve().value.backward()
        >>> round(float(budget.grad), 2)
        0.75
    """

    _options: ClassVar = {"given": "_given_shape", "integral": "integral"}
    integral = False

    @eager
    def __init__(
        self,
        scores: Any,
        costs: Any,
        budget: Any,
        integral: bool = False,
        *,
        dim: int | None = None,
        lengths: Any = None,
        mask: Any = None,
    ) -> None:
        self._given_shape, self.integral = self._attach_vector(scores, dim, lengths, mask), bool(integral)
        costs, budget = (np.nan if value is None else value for value in (costs, budget))
        if integral:
            costs, budget = (
                as_constant(costs, "costs with integral=True"),
                as_constant(budget, "a budget with integral=True"),
            )
        self._set_arranged("costs", costs)
        self._set("budget", budget, parameter=True)

    @eager
    def argmax(self) -> Array:
        """Find the selection with the highest score.

        Returns:
            An array in the shape of the scores, without a gradient. With `integral=True` it is 0/1, as 64-bit integers.
            Otherwise it holds floats, and may be fractional.
        """
        return super().argmax() if self.integral else self._best_marginals()

    def describe(self) -> Description:
        if self.integral:
            return self._description(RULE, self._table_inputs)
        costs = self._arranged_parameter("costs")._replace(matrix=OneRow("costs", self._item))
        parameters = costs, ABSENT, Parameter("budget", (), of_rows=True), ABSENT, ABSENT
        return self._describe_rows(RULE, self._row_inputs, parameters, False)

    @property
    def _clamp(self) -> Clamp | None:  # type: ignore[override]
        return None if self.integral else clamp

    def _row_inputs(self, pins: Numbers | None, settings: SettingValues) -> OracleInputs:
        matrix, real = OneRow("costs", self._item).compress(settings), settings.real(self._item[0])
        budget = settings.numbers("budget")
        _check_numbers(is_finite(matrix, real), budget)
        rounding, sides = (self._rounding("costs"), self._rounding("budget"), 0.0), (np.full(1, -np.inf), budget)
        return OracleInputs(LinearOracle(matrix, sides, None, free_if_missing(pins), rounding), part_mask=real)

    def _table_inputs(self, settings: SettingValues) -> OracleInputs:
        real, budget = settings.real(self._item[0]), settings.numbers("budget")
        costs = np.where(True if real is None else real, settings.numbers("costs", self._item), 0)
        _check_numbers(bool(np.isfinite(costs).all()), budget)
        if (bad := (costs != np.rint(costs)) | (np.abs(costs) >= LARGEST_COST)).any():
            raise ValueError(
                f"{_first_item(bad, settings)}with integral=True the costs must be whole numbers under 2**53, not "
                f"{costs[bad][0]:g}; multiply the costs and the budget by a common factor, and round them"
            )
        # A budget that falls short of a whole number by no more than its rounding reaches it.
        budget = budget.clip(-(2.0**90), 2.0**90)
        budget = np.where(
            np.ceil(budget) - budget <= self._rounding("budget") * np.abs(budget), np.ceil(budget), budget
        )
        return OracleInputs(KnapsackOracle(), part_mask=real, settings=_reduced(costs, np.floor(budget), settings))


def _check_numbers(finite_costs: bool, budget: Numbers) -> None:
    if not finite_costs or np.isnan(budget).any():
        raise ValueError("Knapsack's costs must be finite, and its budget must not be NaN")


def _first_item(marks: Numbers, settings: SettingValues) -> str:
    return item_name(int(marks.any((1, 2)).argmax()), settings.batch) if len(marks) > 1 else ""


def _reduced(costs: Numbers, budget: Numbers, settings: SettingValues) -> Numbers:
    """The settings of `KnapsackOracle`, for the smallest numbers that allow the same selections."""
    refunds = -np.minimum(costs, 0).sum(-1, keepdims=True)
    usable = costs <= budget + refunds
    kept = np.where(usable, costs, 0)
    unit = np.gcd.reduce(kept.astype(np.int64), -1, keepdims=True).clip(1)
    kept, budget, refunds = kept / unit, budget // unit, refunds / unit
    total = np.maximum(kept, 0).sum(-1, keepdims=True)
    # Where all fit together, they may as well be free.
    free = total <= budget
    kept, refunds, budget = np.where(free, 0, kept), np.where(free, 0, refunds), np.where(free, 0, budget)
    budget = np.clip(budget, -refunds - 1, total)
    width = np.maximum(budget + refunds, 0) + 1
    if (bad := (costs.shape[-1] + 16) * (width - 1) > MAX_TABLE).any():
        raise ValueError(
            f"{_first_item(bad, settings)}with integral=True, (variables + 16) * budget may be at most {MAX_TABLE}, "
            f"but is {costs.shape[-1] + 16} * {width[bad][0] - 1:.0f} in units of the costs' greatest common divisor; "
            "round the costs to a coarser unit"
        )
    return np.concatenate([width, budget, np.where(usable, kept, width)], -1)
