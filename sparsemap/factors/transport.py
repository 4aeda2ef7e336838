"""Transport plans."""

from __future__ import annotations

from functools import partial
from typing import Any, ClassVar

import numpy as np

from sparsemap._base.arrays import Array, Numbers, item_name
from sparsemap._base.eager import eager
from sparsemap._base.precision import rounding_of
from sparsemap._engine.description import Description, JoinOrder, OracleInputs
from sparsemap._engine.forms import MISSING, CompactForm
from sparsemap._engine.parameters import Parameter
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.base.tolerances import DOUBLE_ROUNDING, LARGEST_MASS, MASS_ROUNDING
from sparsemap._ext.structures.matchings.matchings import TransportOracle
from sparsemap.errors import InfeasibleError
from sparsemap.factors.grid import SIDES, GridFactor


class Plan(CompactForm):
    def fault(self, codes: Numbers, rows: list[int], rule: str) -> str:
        return f"it must be a plan with no negative entry, such that {rule}"


class Transport(GridFactor):
    """Transport plans, which move a given mass from each row to the columns.

    A *plan* is a matrix with no negative entry. It says how much of each row's *mass* goes to each column, so its rows
    sum to `rows` and its columns to `cols`. With `scores = -costs` this is optimal transport with a quadratic penalty,
    which leaves most entries at exactly zero. The marginals are the plan.

    **Compact form.** The plan itself, `(..., n, m)`, as floats. Gold is any plan, whole or fractional, with -100 for an
    unknown entry. A plan is not made of parts that are on or off, so `topk` and `Solution.distribution` raise
    `ValueError`. For masses of 1, `Matching` has both.

    **Temperature.** The temperature is the `reg` of POT's `smooth_ot_dual`. Small masses act like a low temperature.
    Masses of `1 / n` at temperature `n` give the same plan, divided by `n`, as masses of 1 at temperature 1.
    Temperature 0 solves the linear program of classical optimal transport.

    **Totals.** The two sides must have the same total mass, or with `exact=False` the columns must have at least as
    much. Masses that are whole numbers must agree exactly. Other totals may differ by a relative 2e-6, or by more in
    half precision, and the columns are then scaled to the rows' total. If there is no plan, an `InfeasibleError` gives
    the two totals, or names a row or column whose cells cannot hold its mass.

    **Gradients.** The marginals, the value and the loss have gradients for the scores, the masses and the capacity.
    With NumPy, `Solution.constraint_vjp` gives the last two.

    - Equal totals must stay equal. So adding one number to all the rows' gradients, and subtracting it from all the
      columns', has no effect. Of these equivalent gradients, the smallest is returned.
    - A mass of zero gets the derivative for an increase.
    - Sometimes a group of rows and columns exchanges mass only within itself, which is common with equal masses at a
      low temperature. The gradient for the masses then holds only for changes that keep each such group in balance.

    **Speed.** On its own, `Transport` has a specialised solver. A graph with other factors or variables uses the
    general solver, and so does partial gold that has positive entries. That solver is much slower on large problems.

    Args:
        scores: `(..., n, m)`, the score for each unit of mass that goes from a row to a column.
        rows: The rows' masses, which broadcast to `(..., n)`. They may be probabilities, counts or zero.
        cols: The columns' masses, which broadcast to `(..., m)`.
        exact: If False, each column sums to at most its mass, which may then be infinite. The rows still sum to exactly
            theirs.
        capacity: The most that a cell may hold: a number, or an array that broadcasts to the scores. None sets no
            limit.
        lengths: A tuple `(rows, cols)` with the numbers of real rows and of real columns in each item. Each has shape
            `(...)`, or is None if that side has no padding.
        mask: A tuple of two boolean arrays, `(..., n)` for the rows and `(..., m)` for the columns, False for padding.
            Either may be None. The masses of padding are ignored.

    Examples:
        >>> from sparsemap import Transport
        >>> transport = Transport([[1.0, 0.0], [0.0, 0.0]], rows=[2.0, 1.0], cols=[1.5, 1.5])
        >>> transport.solve().marginals.round(2).tolist()
        [[1.25, 0.75], [0.25, 0.75]]

        Three tokens all prefer the first of two experts, but an expert takes at most two tokens.

        >>> Transport([[3.0, 0.0], [2.0, 0.0], [1.0, 0.0]], rows=1, cols=2, exact=False).argmax().tolist()
        [[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]]
    """

    _options: ClassVar = {"exact": "exact"}
    _valued = True

    @eager
    def __init__(
        self,
        scores: Any,
        rows: Any,
        cols: Any,
        exact: bool = True,
        capacity: Any = None,
        *,
        lengths: Any = None,
        mask: Any = None,
    ) -> None:
        shape = self._attach(scores, 2)
        if rows is None or cols is None:
            raise ValueError("Transport needs the masses of both the rows and the columns")
        self.exact = bool(exact)
        self._set("rows", rows, shape[:1], parameter=True)
        self._set("cols", cols, shape[1:], parameter=True)
        self._set("capacity", capacity, shape, parameter=True)
        self._set_sides(shape, lengths, mask)

    @eager
    def argmax(self) -> Array:
        """Find a plan with the highest score, up to the rounding of the scores.

        Returns:
            The plan, `(..., n, m)`, as floats without a gradient. Its entries are whole numbers if the masses and
            capacities are.

        Examples:
            >>> from sparsemap import Transport
            >>> Transport([[1.0, 0.0], [0.0, 0.0]], rows=[3, 1], cols=[2, 2]).argmax().tolist()
            [[2.0, 1.0], [0.0, 1.0]]
        """
        return self._best_marginals()

    @eager
    def to_networkx(self, rows: Any = None, columns: Any = None, *, item: int | tuple[int, ...] | None = None) -> Any:
        """Export one item's best plan as a networkx graph. `Solution.to_networkx` does the same for marginals.

        Args:
            rows: The `label` of each row's node. By default it is the row's index.
            columns: The `label` of each column's node.
            item: The index of the item in the batch, as a tuple if there are several batch axes. It is needed if the
                batch has more than one item.

        Returns:
            An undirected `networkx.Graph` with the nodes `("row", i)` and `("column", j)`. Each cell that holds mass is
            an edge, with that mass as its `weight`.

        Examples:
            >>> from sparsemap import Transport
            >>> plan = Transport([[1.0, 0.0], [0.0, 0.0]], rows=[3, 1], cols=[2, 2]).to_networkx()
            >>> plan.edges[("row", 0), ("column", 0)]["weight"]
            2.0
        """
        return self.solve(temperature=0.0).to_networkx(rows, columns, item=item)

    def describe(self) -> Description:
        rule = f"the rows sum to their masses, and the columns to {'theirs' if self.exact else 'at most theirs'}"
        if "capacity" in self._settings:
            rule += ", with no cell over its capacity"
        n, m = self._item
        return self._description(
            rule,
            partial(self._oracle_inputs, None),
            Plan(self._item, valued=True),
            has_map=False,
            is_structure=False,
            join_order=JoinOrder.REAL_VALUED,
            family="Transport",
            padded_axes=SIDES,
            pin=self._oracle_inputs,
            parameters=(
                Parameter("rows", (n,), of_rows=True),
                Parameter("cols", (m,), of_rows=True),
                Parameter("capacity", (n, m)),
            ),
        )

    def _oracle_inputs(self, pins: Numbers | None, settings: SettingValues) -> OracleInputs:
        given = [self._settings[name].array for name in ("rows", "cols", "capacity") if name in self._settings]
        rows, cols = settings.numbers("rows", self._item[:1]), settings.numbers("cols", self._item[1:])
        capacities = settings.compact_numbers("capacity", self._item) if "capacity" in settings else None
        if pins is not None:
            pins = np.ascontiguousarray(np.where(pins == MISSING, np.nan, pins))
            if not np.nan_to_num(pins).any():  # A cell that is known to be empty needs only a capacity of zero.
                capacities, pins = np.where(pins == 0, 0, np.inf if capacities is None else capacities), None
        leeway, (real_rows, real_cols) = max(2 * rounding_of(*given), MASS_ROUNDING), self._real_sides(settings)
        _check_partners(settings, "rows", rows, real_rows, real_cols, self._item[1])
        if self.exact:
            _check_partners(settings, "columns", cols, real_cols, real_rows, self._item[0])
        return OracleInputs(_Oracle(rows, cols, capacities, pins, self.exact, leeway), real_rows, real_cols)


def _check_partners(
    settings: SettingValues, name: str, masses: Numbers, real: Numbers | None, others: Numbers | None, n_others: int
) -> None:
    """The core skips an item that has no rows or no columns, so it would not see the mass of the other side."""
    if n_others and (others is None or others.any(-1).all()):
        return
    alone = np.True_ if others is None else ~others.any(-1, keepdims=True)
    stranded = ((masses != 0) & (True if real is None else real) & alone).any((1, 2))
    if stranded.any():
        where = item_name(int(stranded.argmax()), settings.batch) if len(stranded) > 1 else ""
        raise InfeasibleError(f"{where}Transport is infeasible: the {name} have mass, but the other side is empty")


class _Oracle(TransportOracle):
    """The core only finds that an item has no plan. This adds the cause."""

    def explain_infeasible(
        self, item: int, piece: int, rows: Numbers, cols: Numbers, allowed: Numbers
    ) -> Exception | None:
        row_masses, col_masses, capacities = (
            None if array is None else array[item % array.shape[0], piece % array.shape[1]] for array in self.arrays
        )
        assert row_masses is not None and col_masses is not None
        if capacities is None or len(capacities) == 1:
            room = np.full(allowed.shape, np.inf if capacities is None else capacities[0])
        else:
            room = capacities.reshape(len(row_masses), -1)[np.ix_(rows, cols)]
        row_masses, col_masses = row_masses[rows], col_masses[cols]
        for name, lines, masses, may_be_large in (
            ("rows", rows, row_masses, False),
            ("cols", cols, col_masses, not self.exact),
        ):
            bad = ~((masses >= 0) & (may_be_large | (masses <= LARGEST_MASS)))
            if bad.any():
                found = f"{name}[{lines[bad.argmax()]}] is {masses[bad.argmax()]:g}"
                return ValueError(f"Transport's {found}, but masses must be from 0 to {LARGEST_MASS:g}")
        if not (room >= 0).all():
            return ValueError(f"Transport's capacity must not be negative or NaN, but is {room[~(room >= 0)][0]:g}")
        cause = self._cause((rows, cols), (row_masses, col_masses), np.where(allowed, room, 0))
        return InfeasibleError(f"Transport is infeasible: {cause}")

    def _cause(self, lines: tuple[Numbers, Numbers], masses: tuple[Numbers, Numbers], room: Numbers) -> str:
        whole = all((each == np.rint(each)).all() for each in masses)
        slack = 1 + (DOUBLE_ROUNDING if whole else self.leeway)
        supply, demand = (float(each.sum()) for each in masses)
        if supply > slack * demand or (self.exact and demand > slack * supply):
            hint = "; with exact=False the columns may stay under theirs" if demand > supply else ""
            return f"the rows' masses add up to {supply:.10g}, but the columns' to {demand:.10g}{hint}"
        sides = [("row", np.minimum(room, masses[1]).sum(1)), ("column", np.minimum(room, masses[0][:, None]).sum(0))]
        for side, (name, most) in enumerate(sides if self.exact else sides[:1]):
            if (short := masses[side] > (1 + self.leeway) * most).any():
                line = short.argmax()
                return (
                    f"{name} {lines[side][line]} has a mass of {masses[side][line]:.10g}, but its cells can hold only "
                    f"{most[line]:.10g}, given the scores of -inf, the capacities and the other side's masses"
                )
        return (
            "some rows together have more mass than the columns can take from them, "
            "given the scores of -inf and the capacities"
        )
