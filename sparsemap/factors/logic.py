"""Budgets and logic constraints."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from sparsemap._base.arrays import Numbers, Shape
from sparsemap._ext.model.problem import Group
from sparsemap._ext.structures.logic.logic import CountOracle, Gate, GateOracle
from sparsemap.factors.vector import VectorFactor

COUNT = CountOracle()


@lru_cache(maxsize=256)
def _fixed_bounds(lower: float, upper: float) -> Numbers:
    return np.array([[[lower, upper]]], np.float64)


class _Count(VectorFactor):
    _bounds: tuple[float, float]  # on how many variables are on

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        return Group(
            COUNT,
            self._literals,
            col_mask=self._real(batch, self._length, settings),
            settings=self._limits(batch, settings),
        )

    def _limits(self, batch: Shape, settings: dict[str, Numbers]) -> Numbers:
        return _fixed_bounds(*self._bounds)


class BitVector(_Count):
    """Each variable is on or off, freely."""

    _rule = "each variable is on or off"
    _bounds = (0, np.inf)


class Xor(_Count):
    """Exactly one variable is on. Alone, this is sparsemax."""

    _rule = "exactly one variable is on"
    _priority = 2
    _bounds = (1, 1)


class Or(_Count):
    """At least one variable is on."""

    _rule = "at least one variable is on"
    _priority = 4
    _bounds = (1, np.inf)


class AtMostOne(_Count):
    """At most one variable is on."""

    _rule = "at most one variable is on"
    _bounds = (0, 1)


class Budget(_Count):
    """At most `budget` variables are on, or with `exact`, exactly that many.

    The budget is a whole number, or one for each batch item or slice. The compact form is 0/1.
    """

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
        self._rule = f"the number of variables that are on {'equals' if exact else 'is within'} the budget"
        if exact:
            self._priority = 2
        if type(budget) is int and budget >= 0:
            budget = min(budget, 2**31)
            self._bounds = (budget if exact else 0, budget)
        else:
            self._set("budget", np.nan if budget is None else budget)

    def _limits(self, batch: Shape, settings: dict[str, Numbers]) -> Numbers:
        if "budget" not in settings:
            return super()._limits(batch, settings)
        budget = self._whole_numbers(settings["budget"], batch, "budget")
        return np.concatenate([budget if self.exact else np.zeros_like(budget), budget], axis=-1)


class _Gate(VectorFactor):
    _priority = 5
    _oracle: GateOracle

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        return Group(self._oracle, self._literals, col_mask=self._real(batch, self._length, settings))


class Imply(_Gate):
    """If all the other variables are on, so is the last."""

    _rule = "the last variable is on if all the others are"
    _oracle = GateOracle(Gate.IMPLY)


class XorOut(_Gate):
    """At most one of the other variables is on, and the last says whether one is."""

    _rule = "the last variable equals the sum of the others"
    _oracle = GateOracle(Gate.XOR_OUT)


class OrOut(_Gate):
    """The last variable is on exactly when any of the others is."""

    _rule = "the last variable is the OR of the others"
    _oracle = GateOracle(Gate.OR_OUT)


class AndOut(_Gate):
    """The last variable is on exactly when all the others are."""

    _rule = "the last variable is the AND of the others"
    _oracle = GateOracle(Gate.AND_OUT)
