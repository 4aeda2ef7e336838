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
    """Transport plans: matrices with no negative entry, and with a given sum, or mass, for each row and column.

    With ``scores = -costs`` this is optimal transport with a quadratic penalty, whose weight is the temperature.

    Args:
        scores: ``(..., n, m)``.
        rows: the rows' masses, which broadcast to ``(..., n)``. They may be probabilities, counts or zero.
        cols: the columns' masses, which broadcast to ``(..., m)``. They must have the same total, up to rounding.
        exact: if False, the columns sum to at most `cols`, whose total may then be larger, or infinite.
        capacity: the most that a cell may hold; a number, or an array that broadcasts to the scores.
        lengths, mask: a tuple with one for the rows and one for the columns, as for `Matching`.

    The marginals are the plan, ``(..., n, m)``, and gold is any plan. `rows`, `cols` and `capacity` get gradients if
    they are tensors. There is no `distribution` or `topk`, since a plan is not made of parts that are on or off.

    Example:
        >>> scores = [[1.0, 0.0], [0.0, 0.0]]
        >>> sparsemap.Transport(scores, rows=[2.0, 1.0], cols=[1.5, 1.5]).solve().marginals
        array([[1.25, 0.75],
               [0.25, 0.75]])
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
        """A plan with the highest score, shaped like the scores. Whole masses and capacities give whole entries."""
        return self._best_marginals()

    @eager
    def to_networkx(self, rows: Any = None, columns: Any = None, *, item: int | tuple[int, ...] | None = None) -> Any:
        """One item's best plan, as a networkx graph with the nodes ``("row", i)`` and ``("column", j)``."""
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
