"""Selections that prefer to be contiguous."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from sparsemap._base.eager import eager
from sparsemap._engine.description import Description, OracleInputs
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.sequences.sequences import HighlightsOracle
from sparsemap.factors.base import Factor

MAX_STATES = 2**26  # This limits the positions times the budget.


class Highlights(Factor):
    """A selection of positions, with a bonus for each two neighbours that are both selected.

    Args:
        scores: ``(..., n)``.
        transitions: the bonus, which broadcasts to ``(..., n - 1)``. A negative one keeps positions apart.
        budget: at most this many positions are selected; a whole number, or one for each item.
        exact: exactly `budget` are.
        lengths: positions in each item.
        mask: ``(..., n)``, False for padding. Across a gap, the bonus before the later position applies.

    The compact form is 0/1.
    """

    _options: ClassVar = {"exact": "exact"}

    @eager
    def __init__(
        self,
        scores: Any,
        transitions: Any,
        budget: Any = None,
        exact: bool = False,
        *,
        lengths: Any = None,
        mask: Any = None,
    ) -> None:
        (n,) = self._attach(scores, 1)
        if exact and budget is None:
            raise ValueError("exact=True needs a budget")
        self.exact = bool(exact)
        self._add_extra("transitions", transitions, (max(n - 1, 0),))
        self._set("budget", n if budget is None else budget)
        self._set_padding(lengths, mask, n)

    def describe(self) -> Description:
        rule = f"the number of selected positions {'equals' if self.exact else 'is within'} the budget"
        return self._description(rule, self._oracle_inputs, literals=self._by_slice()[..., None])

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        (n,), budget = self._item, settings.counts("budget")
        if n * n > MAX_STATES and n * np.max(budget, where=self.exact | (budget < n), initial=0) > MAX_STATES:
            raise ValueError(f"Highlights takes a budget of at most {MAX_STATES // n} over {n} positions")
        limits = np.concatenate([budget, np.full_like(budget, self.exact)], axis=-1)
        return OracleInputs(HighlightsOracle(), row_mask=settings.real(n), settings=limits)
