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
    """Selections of positions, with a bonus for each two neighbours that are both selected.

    The bonus favours unbroken stretches, such as the phrases of a text that explain a prediction. It is an extra score,
    and `Solution.extra_marginals`, of shape `(..., n - 1)`, says how often both neighbours are selected.

    **Compact form.** `(..., n)`, with 1 for the selected positions and 0 for the others.

    Args:
        scores: `(..., n)`, the score for selecting each position.
        transitions: The bonus, which broadcasts to `(..., n - 1)`. A negative one keeps the selected positions apart.
            For no bonus, pass 0.
        budget: The most positions that may be selected: a whole number, or one for each item. None sets no limit.
            `n * budget` may be up to `2**26`.
        exact: Select exactly `budget` positions.
        lengths: `(...)`, the number of positions in each item. The rest are padding.
        mask: `(..., n)`, False for padding. The positions on the two sides of a gap are neighbours, and use the bonus
            just before the later one.

    Examples:
        >>> from sparsemap import Highlights
        >>> scores = [2.0, -0.5, 1.0, -3.0]
        >>> Highlights(scores, transitions=0.0, budget=2).argmax().tolist()
        [1, 0, 1, 0]
        >>> Highlights(scores, transitions=2.0, budget=2).argmax().tolist()
        [1, 1, 0, 0]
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
