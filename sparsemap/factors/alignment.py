"""Monotone alignments."""

from __future__ import annotations

from typing import Any

from sparsemap._base.eager import eager
from sparsemap._engine.description import Description, OracleInputs
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.paths.paths import AlignmentOracle
from sparsemap.factors.grid import SIDES, GridFactor


class Alignment(GridFactor):
    """Paths from the first cell to the last, by steps down, right or both, as in dynamic time warping.

    Args:
        scores: ``(..., n, m)``, for the cells that a path visits.
        lengths: a tuple ``(rows, cols)`` of each item's real rows and columns; either may be None.
        mask: a tuple of ``(..., n)`` and ``(..., m)`` masks, False for padding; either may be None.

    The compact form is 0/1, shaped like the scores.
    """

    @eager
    def __init__(self, scores: Any, lengths: Any = None, *, mask: Any = None) -> None:
        self._set_sides(self._attach(scores, 2), lengths, mask)

    def describe(self) -> Description:
        rule = "the cells form one monotone path from corner to corner"
        return self._description(rule, self._oracle_inputs, family="Alignment", padded_axes=SIDES)

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        return OracleInputs(AlignmentOracle(), *self._real_sides(settings))
