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
    """Each variable is on or off, freely."""

    _rule = "each variable is on or off"
    _bounds = (0, np.inf)


class Xor(_Count):
    """Exactly one variable is on. Alone, this is sparsemax."""

    _rule = "exactly one variable is on"
    _join_order = JoinOrder.EXACT_COUNT
    _bounds = (1, 1)


class Or(_Count):
    """At least one variable is on."""

    _rule = "at least one variable is on"
    _join_order = JoinOrder.LOWER_COUNT
    _bounds = (1, np.inf)


class AtMostOne(_Count):
    """At most one variable is on."""

    _rule = "at most one variable is on"
    _bounds = (0, 1)


class Budget(VectorFactor):
    """At most `budget` variables are on, or with `exact`, exactly that many.

    The budget is a whole number, or one for each batch item or slice. The compact form is 0/1.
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
    """If all the other variables are on, so is the last."""

    _rule = "the last variable is on if all the others are"
    _gate = Gate.IMPLY


class XorOut(_Gate):
    """At most one of the other variables is on, and the last says whether one is."""

    _rule = "the last variable equals the sum of the others"
    _gate = Gate.XOR_OUT


class OrOut(_Gate):
    """The last variable is on exactly when any of the others is."""

    _rule = "the last variable is the OR of the others"
    _gate = Gate.OR_OUT


class AndOut(_Gate):
    """The last variable is on exactly when all the others are."""

    _rule = "the last variable is the AND of the others"
    _gate = Gate.AND_OUT
