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

    No row or column is used twice. By default, each item's shorter side is fully matched, so the structures of a square
    matrix are the permutations.

    **Compact form.** `(..., n)`, the column of each row. A row that is unmatched or padding gets -1.

    Args:
        scores: `(..., n, m)`, the score for matching each row to each column. The shorter side may have up to 4,096
            entries.
        lengths: A tuple `(rows, cols)` with the numbers of real rows and of real columns in each item. Each has shape
            `(...)`, or is None if that side has no padding.
        mask: A tuple of two boolean arrays, `(..., n)` for the rows and `(..., m)` for the columns, False for padding.
            Either may be None.
        partial: Any row or column may stay unmatched.
        budget: The most pairs that may be matched: a whole number, or one for each item. With a budget, `partial` is
            ignored. A budget needs the general solver, which is much slower on large problems.
        exact: Match exactly `budget` pairs.

    Examples:
        >>> from sparsemap import Matching
        >>> matching = Matching([[2.0, 1.0], [1.0, 1.0]])
        >>> matching.argmax().tolist()
        [0, 1]
        >>> matching.solve().marginals.round(2).tolist()
        [[0.75, 0.25], [0.25, 0.75]]
        >>> Matching([[2.0, 1.0], [-1.0, -3.0]], partial=True).argmax().tolist()
        [0, -1]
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
        """Export one item's best matching as a networkx graph. `Solution.to_networkx` does the same for marginals.

        Args:
            rows: The `label` of each row's node. By default it is the row's index.
            columns: The `label` of each column's node.
            item: The index of the item in the batch, as a tuple if there are several batch axes. It is needed if the
                batch has more than one item.

        Returns:
            An undirected `networkx.Graph` with the nodes `("row", i)` and `("column", j)`. Each matched pair is an edge
            with a `weight`.

        Examples:
            >>> from sparsemap import Matching
            >>> sorted(Matching([[1.0, 3.0], [2.0, 1.0]]).to_networkx().edges)
            [(('row', 0), ('column', 1)), (('row', 1), ('column', 0))]
        """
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
