"""Budgets and logic constraints."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from sparsemap._base.arrays import Numbers
from sparsemap._base.eager import eager
from sparsemap._engine.description import Description, JoinOrder, OracleInputs
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.logic.logic import CountOracle, Gate, GateOracle
from sparsemap._store import VariableStore
from sparsemap.factors.vector import VectorFactor
from sparsemap.variables import Variables


@lru_cache(maxsize=256)
def _fixed_bounds(lower: float, upper: float) -> Numbers:
    return np.array([[[lower, upper]]], np.float64)


class _Logic(VectorFactor):
    """A constraint that a few linear inequalities describe."""

    _rule: str
    _join_order = JoinOrder.UPPER_COUNT

    def describe(self) -> Description:
        return self._description(
            self._rule, self._oracle_inputs, is_structure=False, join_order=self._join_order, may_peel=True
        )

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        raise NotImplementedError


class _Count(_Logic):
    _bounds: tuple[float, float]  # The least and the most variables that may be on.

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        bounds = _fixed_bounds(*self._bounds)
        return OracleInputs(CountOracle(), col_mask=settings.real(self._item[0]), settings=bounds)


class BitVector(_Count):
    """Free bits: each variable is on or off, whatever the others are.

    Each marginal is the score divided by the temperature, clipped to `[0, 1]`. So a bit is off below a score of 0, and
    on above the temperature. If your logits are centred on 0, add half the temperature to them.

    The compact form is 0/1, in the shape of the scores.

    Args:
        scores: `(..., n)`, one score for each variable. In a graph, pass variables or a list of them.
        dim: The axis that holds the `n` variables, by default the last. In a graph, the default is one factor over all
            the given variables, and `dim` makes one factor for each vector along that axis.
        lengths: `(...)`, the number of real variables in each item. The rest are padding.
        mask: Booleans that broadcast to the scores, False for padding.

    Examples:
        >>> from sparsemap import BitVector
        >>> BitVector([1.5, 0.3, -1.0]).solve().marginals.round(2).tolist()
        [1.0, 0.3, 0.0]
    """

    _rule = "each variable is on or off"
    _bounds = (0, np.inf)


class Xor(_Count):
    """Exactly one variable is on.

    The marginals sum to one. On an array, they are `sparsemax` of the scores divided by the temperature.

    The compact form is 0/1, in the shape of the scores.

    Args:
        scores: `(..., n)`, one score for each variable. In a graph, pass variables or a list of them.
        dim: The axis that holds the `n` variables, by default the last. In a graph, the default is one factor over all
            the given variables, and `dim` makes one factor for each vector along that axis.
        lengths: `(...)`, the number of real variables in each item. The rest are padding.
        mask: Booleans that broadcast to the scores, False for padding.

    Examples:
        >>> from sparsemap import Xor
        >>> Xor([1.0, 0.5, -1.0]).solve().marginals.round(2).tolist()
        [0.75, 0.25, 0.0]
        >>> Xor([[1.0, 2.0, 3.0], [1.0, 2.0, 3.0]], lengths=[3, 2]).argmax().tolist()
        [[0, 0, 1], [0, 1, 0]]
    """

    _rule = "exactly one variable is on"
    _join_order = JoinOrder.EXACT_COUNT
    _bounds = (1, 1)


class Or(_Count):
    """At least one variable is on.

    The marginals sum to at least one. The compact form is 0/1, in the shape of the scores.

    Args:
        scores: `(..., n)`, one score for each variable. In a graph, pass variables or a list of them.
        dim: The axis that holds the `n` variables, by default the last. In a graph, the default is one factor over all
            the given variables, and `dim` makes one factor for each vector along that axis.
        lengths: `(...)`, the number of real variables in each item. The rest are padding.
        mask: Booleans that broadcast to the scores, False for padding.

    Examples:
        >>> from sparsemap import Or
        >>> Or([-0.2, -0.6, -2.0]).solve().marginals.round(2).tolist()
        [0.7, 0.3, 0.0]
        >>> Or([2.0, 1.0, -2.0]).argmax().tolist()
        [1, 1, 0]
    """

    _rule = "at least one variable is on"
    _join_order = JoinOrder.LOWER_COUNT
    _bounds = (1, np.inf)


class AtMostOne(_Count):
    """At most one variable is on.

    The marginals sum to at most one. The compact form is 0/1, in the shape of the scores.

    Args:
        scores: `(..., n)`, one score for each variable. In a graph, pass variables or a list of them.
        dim: The axis that holds the `n` variables, by default the last. In a graph, the default is one factor over all
            the given variables, and `dim` makes one factor for each vector along that axis.
        lengths: `(...)`, the number of real variables in each item. The rest are padding.
        mask: Booleans that broadcast to the scores, False for padding.

    Examples:
        >>> from sparsemap import AtMostOne
        >>> AtMostOne([[0.3, 0.2, -1.0], [1.0, 0.6, -1.0]]).solve().marginals.round(2).tolist()
        [[0.3, 0.2, 0.0], [0.7, 0.3, 0.0]]
    """

    _rule = "at most one variable is on"
    _bounds = (0, 1)


class Budget(VectorFactor):
    """At most `budget` variables are on, or exactly that many.

    Each marginal lies in `[0, 1]`, and their sum keeps to the budget. With `exact=True` this is a differentiable way to
    select the top `k`. For variables with different costs, use `Knapsack`.

    The compact form is 0/1, in the shape of the scores.

    Args:
        scores: `(..., n)`, one score for each variable. In a graph, pass variables or a list of them.
        budget: A whole number, or one for each item. In a graph with `dim`, there may also be one for each factor.
        exact: Exactly `budget` variables are on.
        dim: The axis that holds the `n` variables, by default the last. In a graph, the default is one factor over all
            the given variables, and `dim` makes one factor for each vector along that axis.
        lengths: `(...)`, the number of real variables in each item. The rest are padding.
        mask: Booleans that broadcast to the scores, False for padding.

    Examples:
        >>> from sparsemap import Budget
        >>> two = Budget([2.0, 1.0, 0.6, -1.0], budget=2)
        >>> two.argmax().tolist()
        [1, 1, 0, 0]
        >>> two.solve().marginals.round(2).tolist()
        [1.0, 0.7, 0.3, 0.0]
    """

    _options: ClassVar = {"exact": "exact", "budget": "_budget"}

    @eager
    def __init__(
        self,
        scores: Any,
        budget: Any,
        exact: bool = False,
        *,
        dim: int | None = None,
        lengths: Any = None,
        mask: Any = None,
    ) -> None:
        super().__init__(scores, dim=dim, lengths=lengths, mask=mask)
        self.exact = bool(exact)
        # A plain number is no setting, since it needs neither checks nor a way through the backend.
        self._budget = min(budget, 2**31) if type(budget) is int and budget >= 0 else None
        if self._budget is None:
            self._set("budget", np.nan if budget is None else budget)

    def describe(self) -> Description:
        rule = f"the number of variables that are on {'equals' if self.exact else 'is within'} the budget"
        order = JoinOrder.EXACT_COUNT if self.exact else JoinOrder.UPPER_COUNT
        return self._description(rule, self._oracle_inputs, is_structure=False, join_order=order, may_peel=True)

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        if self._budget is None:
            bounds = settings.counts("budget").repeat(2, -1)
            if not self.exact:
                bounds[..., 0] = 0
        else:
            bounds = _fixed_bounds(self._budget if self.exact else 0, self._budget)
        return OracleInputs(CountOracle(), col_mask=settings.real(self._item[0]), settings=bounds)


class Clamp(_Logic):
    """Keeps each of a graph's variables within bounds, which exact MAP changes in place as it branches."""

    _rule = "each variable is within its bounds"
    _join_order = JoinOrder.LAST

    def __init__(self, variables: Variables, bounds: Numbers) -> None:
        super().__init__(variables.reshape(-1, 1), dim=1)
        self._bounds = bounds

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        return OracleInputs(CountOracle(), settings=self._bounds)


def clamp(bounds: Numbers) -> Description:
    """The factor with which exact MAP branches."""
    store = VariableStore(0)
    return Clamp(Variables(store, store.add(bounds.shape[1:2], None)), bounds).describe()


class _Gate(_Logic):
    _join_order = JoinOrder.ROWS
    _gate: Gate

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        return OracleInputs(GateOracle(self._gate), col_mask=settings.real(self._item[0]))


class Imply(_Gate):
    """If all the other variables are on, so is the last.

    With two variables, the first marginal is at most the second. In a graph, negate variables to state other rules:
    `Imply([a, ~b])` says that `a` rules out `b`.

    The compact form is 0/1, in the shape of the scores. Padding that the factor's own `lengths` or `mask` marks is left
    out, so the last real variable takes the role of the last.

    Args:
        scores: `(..., n)`, one score for each variable. In a graph, pass variables or a list of them.
        dim: The axis that holds the `n` variables, by default the last. In a graph, the default is one factor over all
            the given variables, and `dim` makes one factor for each vector along that axis.
        lengths: `(...)`, the number of real variables in each item. The rest are padding.
        mask: Booleans that broadcast to the scores, False for padding.

    Examples:
        >>> from sparsemap import Imply
        >>> Imply([2.0, 2.0, -1.0]).argmax().tolist()  # Having both of the first two is worth the cost of the last.
        [1, 1, 1]
        >>> Imply([0.9, 0.1]).solve().marginals.round(2).tolist()
        [0.5, 0.5]
    """

    _rule = "the last variable is on if all the others are"
    _gate = Gate.IMPLY


class XorOut(_Gate):
    """At most one of the other variables is on, and the last says whether one is.

    The last marginal is the sum of the others.

    The compact form is 0/1, in the shape of the scores. Padding that the factor's own `lengths` or `mask` marks is left
    out, so the last real variable takes the role of the last.

    Args:
        scores: `(..., n)`, one score for each variable. In a graph, pass variables or a list of them.
        dim: The axis that holds the `n` variables, by default the last. In a graph, the default is one factor over all
            the given variables, and `dim` makes one factor for each vector along that axis.
        lengths: `(...)`, the number of real variables in each item. The rest are padding.
        mask: Booleans that broadcast to the scores, False for padding.

    Examples:
        >>> from sparsemap import XorOut
        >>> XorOut([2.0, 1.0, -1.0]).argmax().tolist()
        [1, 0, 1]
        >>> XorOut([2.0, 1.0, -1.0]).solve().marginals.round(2).tolist()
        [0.5, 0.0, 0.5]
    """

    _rule = "the last variable equals the sum of the others"
    _gate = Gate.XOR_OUT


class OrOut(_Gate):
    """The last variable is on exactly when at least one of the others is.

    The last marginal is at least each of the others, and at most their sum.

    The compact form is 0/1, in the shape of the scores. Padding that the factor's own `lengths` or `mask` marks is left
    out, so the last real variable takes the role of the last.

    Args:
        scores: `(..., n)`, one score for each variable. In a graph, pass variables or a list of them.
        dim: The axis that holds the `n` variables, by default the last. In a graph, the default is one factor over all
            the given variables, and `dim` makes one factor for each vector along that axis.
        lengths: `(...)`, the number of real variables in each item. The rest are padding.
        mask: Booleans that broadcast to the scores, False for padding.

    Examples:
        The last score acts as a fixed cost for turning on any of the others.

        >>> from sparsemap import OrOut
        >>> OrOut([[2.0, 1.0, -1.0], [2.0, 1.0, -4.0]]).argmax().tolist()
        [[1, 1, 1], [0, 0, 0]]
    """

    _rule = "the last variable is the OR of the others"
    _gate = Gate.OR_OUT


class AndOut(_Gate):
    """The last variable is on exactly when all the others are.

    The last variable is penalised like any other. To score two variables that are on together without that penalty, use
    `Pair`.

    The compact form is 0/1, in the shape of the scores. Padding that the factor's own `lengths` or `mask` marks is left
    out, so the last real variable takes the role of the last.

    Args:
        scores: `(..., n)`, one score for each variable. In a graph, pass variables or a list of them.
        dim: The axis that holds the `n` variables, by default the last. In a graph, the default is one factor over all
            the given variables, and `dim` makes one factor for each vector along that axis.
        lengths: `(...)`, the number of real variables in each item. The rest are padding.
        mask: Booleans that broadcast to the scores, False for padding.

    Examples:
        The last score acts as a cost or a bonus for turning on all of the others.

        >>> from sparsemap import AndOut
        >>> AndOut([[2.0, 1.0, -3.0], [2.0, -1.0, 3.0]]).argmax().tolist()
        [[1, 0, 0], [1, 1, 1]]
    """

    _rule = "the last variable is the AND of the others"
    _gate = Gate.AND_OUT
