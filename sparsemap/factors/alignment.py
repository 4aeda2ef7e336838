"""Monotone alignments."""

from __future__ import annotations

from typing import Any

from sparsemap._base.arrays import Numbers, Shape
from sparsemap._ext.model.problem import Group
from sparsemap._ext.structures.paths.paths import AlignmentOracle
from sparsemap.factors.grid import GridFactor


class Alignment(GridFactor):
    """Paths from the first cell to the last, by steps down, right or both, as in dynamic time warping.

    Args:
        scores: ``(..., n, m)``, for the cells that a path visits.
        lengths: a tuple ``(rows, cols)`` of each item's real rows and columns; either may be None.
        mask: a tuple of ``(..., n)`` and ``(..., m)`` masks, False for padding; either may be None.

    The compact form is 0/1, shaped like the scores.
    """

    _rule = "the cells form one monotone path from corner to corner"
    _priority = 0
    _is_structure = True

    def __init__(self, scores: Any, lengths: Any = None, *, mask: Any = None) -> None:
        self._set_sides(self._attach(scores, 2), lengths, mask)

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        rows, cols = self._real_sides(batch, settings)
        return Group(AlignmentOracle(), self._literals, row_mask=rows, col_mask=cols)
