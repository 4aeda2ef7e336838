"""Bipartite matchings."""

from __future__ import annotations

from typing import Any, ClassVar

from sparsemap._base.arrays import Numbers
from sparsemap._base.eager import eager
from sparsemap._engine.description import Description, JoinOrder, OracleInputs
from sparsemap._engine.forms import RowChoices
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.matchings.matchings import MatchingOracle
from sparsemap.factors.grid import SIDES, GridFactor

MAX_SIDE = 4096  # This limits the shorter side.


class Columns(RowChoices):
    """A matching, as the column of each row."""

    blank = -1

    def fault(self, codes: Numbers, rows: list[int], rule: str) -> str:
        return f"it must give each row a real column or -1, such that {rule}"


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

    _options: ClassVar = {"partial": "partial"}

    @eager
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
        self._set("budget", budget)
        self._set_sides(shape, lengths, mask)

    @eager
    def to_networkx(self, rows: Any = None, columns: Any = None, *, item: int | tuple[int, ...] | None = None) -> Any:
        """One item's best matching, as a networkx graph with the nodes ``("row", i)`` and ``("column", j)``."""
        return self.solve(temperature=0.0).to_networkx(rows, columns, item=item)

    def describe(self) -> Description:
        rule = "no row or column is used twice"
        if "budget" in self._settings:
            rule += f", and the number of pairs {'is within' if self.partial else 'equals'} the budget"
        elif not self.partial:
            rule += ", and the shorter side is fully matched"
        return self._description(
            rule,
            self._oracle_inputs,
            Columns(self._item),
            join_order=JoinOrder.BLOCKS_AND_ROWS,
            may_peel=True,
            family="Matching",
            padded_axes=SIDES,
        )

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        budget = settings.counts("budget") if "budget" in settings else None
        return OracleInputs(MatchingOracle(self.partial), *self._real_sides(settings), settings=budget)
