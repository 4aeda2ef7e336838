"""Selections that prefer to be contiguous."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsemap._base.arrays import Numbers, Shape
from sparsemap._ext.model.problem import Group
from sparsemap._ext.structures.sequences.sequences import HighlightsOracle
from sparsemap.factors.base import Factor

MAX_STATES = 2**26  # positions times the budget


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

    _priority = 0
    _is_structure = True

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
        self._rule = f"the number of selected positions {'equals' if exact else 'is within'} the budget"
        self._literals = self._literals.reshape(len(self._literals), n, 1)
        self._add_extra("transitions", transitions, (max(n - 1, 0),))
        self._set("budget", n if budget is None else budget)
        self._set_padding(lengths, mask, n)

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        n, budget = self._literals.shape[1], self._whole_numbers(settings["budget"], batch, "budget")
        if n * n > MAX_STATES and n * np.max(budget, where=self.exact | (budget < n), initial=0) > MAX_STATES:
            raise ValueError(f"Highlights takes a budget of at most {MAX_STATES // n} over {n} positions")
        limits = np.concatenate([budget, np.full_like(budget, self.exact)], axis=-1)
        real = self._real(batch, n, settings)
        return Group(HighlightsOracle(), self._literals, row_mask=real, settings=limits, extra_sizes=(max(n - 1, 0),))
