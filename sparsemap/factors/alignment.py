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
    """Alignments, which pair the positions of two sequences in order.

    The scores form a grid, with a row for each position of one sequence and a column for each position of the other. An
    alignment is a path through the grid, from its first cell to its last. Its score is the sum of the cells that it
    visits.

    **Compact form.** `(..., n, m)`, with 1 for the cells of the path and 0 elsewhere. With `steps="monotonic"` it is
    `(..., n)`, the column of each row. Padding gets 0.

    Args:
        scores: `(..., n, m)`, the score of each cell.
        lengths: A tuple `(rows, cols)` with the numbers of real rows and of real columns in each item. Each has shape
            `(...)`, or is None if that side has no padding.
        mask: A tuple of two boolean arrays, `(..., n)` for the rows and `(..., m)` for the columns, False for padding.
            Either may be None.
        steps: With `"dtw"`, the path steps down, right or both at once, as in dynamic time warping. With `"monotonic"`,
            each row takes one column: the same as the row before, or the next one. An item then needs at least as many
            rows as columns. In speech synthesis, the rows are frames and the columns are phonemes.
        band: Keep the path within this many cells of each item's own diagonal, counted along the item's shorter side.
            In a square that allows the cells with `abs(i - j) <= band`. The solver's time and memory then follow the
            area of the band, but the scores are still read once in full, and the marginals have their shape.

    Examples:
        >>> from sparsemap import Alignment
        >>> frames = Alignment([[2.0, 0.0], [0.5, 0.0], [0.0, 2.0]], steps="monotonic")
        >>> frames.argmax().tolist()
        [0, 0, 1]
        >>> frames.solve().marginals.round(2).tolist()
        [[1.0, 0.0], [0.75, 0.25], [0.0, 1.0]]

        For dynamic time warping, pass minus the distances.

        >>> import numpy as np
        >>> distances = abs(np.subtract.outer([0.0, 5.0], [0.0, 1.0, 5.0]))
        >>> Alignment(-distances).argmax().tolist()
        [[1, 1, 0], [0, 0, 1]]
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
