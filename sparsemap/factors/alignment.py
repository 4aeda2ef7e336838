"""Monotone alignments."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar

from sparsemap._base.arrays import Numbers
from sparsemap._base.eager import eager
from sparsemap._engine.description import Description, OracleInputs
from sparsemap._engine.forms import RowChoices
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.paths.paths import AlignmentOracle
from sparsemap.errors import InfeasibleError
from sparsemap.factors.grid import SIDES, GridFactor

RULES = {
    "dtw": "the cells form one monotone path from corner to corner",
    "monotonic": "the rows' columns run from the first to the last, each the same as the one before or the next",
}


class RowColumns(RowChoices):
    """A monotonic alignment, as the column of each row."""

    def fault(self, codes: Numbers, rows: list[int], rule: str) -> str:
        return f"it must give each row a real column, such that {rule}"


class MonotonicOracle(AlignmentOracle):
    def explain_infeasible(
        self, item: int, piece: int, rows: Numbers, cols: Numbers, allowed: Numbers
    ) -> Exception | None:
        if len(rows) >= len(cols):
            return None
        sizes = f"{len(rows)} rows and {len(cols)} columns"
        return InfeasibleError(f"a monotonic Alignment needs at least as many rows as columns, but has {sizes}")


class Alignment(GridFactor):
    """Paths through a grid, from its first cell to its last.

    Args:
        scores: ``(..., n, m)``, for the cells that a path visits.
        lengths: a tuple ``(rows, cols)`` of each item's real rows and columns; either may be None.
        mask: a tuple of ``(..., n)`` and ``(..., m)`` masks, False for padding; either may be None.
        steps: with "dtw", a path steps down, right or both, as in dynamic time warping. With "monotonic", each row
            takes one column: the same as the row before, or the next. In speech the rows are frames, and the columns
            are phonemes.
        band: how far a path may stray from each item's diagonal, in cells along its shorter side. In a square, the
            cells with ``abs(i - j) <= band`` are allowed. A band of 0 leaves just the diagonal.

    The compact form is 0/1, shaped like the scores. With monotonic steps it is the column of each row.

    >>> Alignment([[2.0, 0.0], [1.0, 0.0], [0.0, 2.0]], steps="monotonic").argmax()
    array([0, 0, 1])
    """

    _options: ClassVar = {"steps": "steps", "band": "band"}
    steps = "dtw"
    band: int | None = None

    @eager
    def __init__(
        self, scores: Any, lengths: Any = None, *, mask: Any = None, steps: str = "dtw", band: int | None = None
    ) -> None:
        if not isinstance(steps, str) or steps not in RULES:
            raise ValueError(f'steps must be "dtw" or "monotonic", not {steps!r}')
        if band is not None and (isinstance(band, bool) or not isinstance(band, Integral) or band < 0):
            raise ValueError(f"band must be None or an integer from 0 up, not {band!r}")
        self.steps, self.band = steps, None if band is None else int(band)
        self._set_sides(self._attach(scores, 2), lengths, mask)

    def __repr__(self) -> str:
        options = f", steps={self.steps!r}" * (self.steps != "dtw") + f", band={self.band}" * (self.band is not None)
        return f"{super().__repr__()[:-1]}{options})"

    def describe(self) -> Description:
        rule = RULES[self.steps] + ("" if self.band is None else f", within {self.band} of the diagonal")
        form = RowColumns(self._item) if self.steps == "monotonic" else None
        return self._description(rule, self._oracle_inputs, form, family="Alignment", padded_axes=SIDES)

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        oracle = MonotonicOracle(True, self.band) if self.steps == "monotonic" else AlignmentOracle(False, self.band)
        return OracleInputs(oracle, *self._real_sides(settings))
