"""Bipartite matchings."""

from __future__ import annotations

from typing import Any

from sparsemap._base.arrays import Numbers, Shape
from sparsemap._ext.model.problem import Group
from sparsemap._ext.structures.matchings.matchings import MatchingOracle
from sparsemap.factors.base import column_labels
from sparsemap.factors.grid import GridFactor

MAX_SIDE = 4096  # the shorter one


class Matching(GridFactor):
    """One-to-one matchings of rows to columns.

    Args:
        scores: ``(..., n, m)``.
        lengths: a tuple ``(rows, cols)`` of each item's real rows and columns; either may be None.
        mask: a tuple of ``(..., n)`` and ``(..., m)`` masks, False for padding; either may be None.
        partial: any row or column may stay unmatched. Otherwise each item's shorter side is fully matched.
        budget: at most this many pairs, whatever `partial` says; a whole number, or one for each item.
        exact: exactly `budget` pairs.

    The compact form is the column of each row, or -1.
    """

    _priority = 1
    _is_structure = True
    _no_choice = -1

    def __init__(
        self,
        scores: Any,
        lengths: Any = None,
        *,
        mask: Any = None,
        partial: bool = False,
        budget: Any = None,
        exact: bool = False,
    ) -> None:
        shape = self._attach(scores, 2)
        if min(shape) > MAX_SIDE:
            raise ValueError(f"the shorter side of a Matching may have at most {MAX_SIDE} entries, not {min(shape)}")
        if exact and budget is None:
            raise ValueError("exact=True needs a budget")
        self.partial = bool(partial) if budget is None else not exact
        self._rule = "no row or column is used twice"
        if budget is not None:
            self._rule += f", and the number of pairs {'equals' if exact else 'is within'} the budget"
        elif not partial:
            self._rule += ", and the shorter side is fully matched"
        self._set("budget", budget)
        self._set_sides(shape, lengths, mask)

    def to_networkx(self, rows: Any = None, columns: Any = None, *, item: int | tuple[int, ...] | None = None) -> Any:
        """One item's best matching, as a networkx graph with the nodes ``("row", i)`` and ``("column", j)``."""
        return self.solve(temperature=0.0).to_networkx(rows, columns, item=item)

    @property
    def _labels(self) -> Numbers:  # type: ignore[override]
        return column_labels(self._literals.shape[1:])

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        budget = self._whole_numbers(settings["budget"], batch, "budget") if "budget" in settings else None
        rows, cols = self._real_sides(batch, settings)
        return Group(MatchingOracle(self.partial), self._literals, row_mask=rows, col_mask=cols, settings=budget)

    def _gold_fault(self, codes: Numbers, rows: list[int]) -> str:
        return f"it must give each row a real column or -1, such that {self._rule}"
