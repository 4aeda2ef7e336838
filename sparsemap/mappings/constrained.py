"""Softmax and sparsemax with bounds on each probability."""

from __future__ import annotations

import math
import sys
from typing import Any

from sparsemap._base.arrays import Array, as_scores, cast
from sparsemap.mappings._numbers import is_number
from sparsemap.mappings._rows import Rows


def _constrained(kind: str, rows: Rows, lower: Any, upper: Any) -> Array:
    numbers, arrays, precision = [0.0, math.inf], [None, None], sys.float_info.epsilon
    for side, (name, bound) in enumerate((("lower", lower), ("upper", upper))):
        if is_number(bound):
            if bound != bound:
                raise ValueError(f"{name} must not be NaN")
            numbers[side] = float(bound)
        elif bound is not None:
            bound = as_scores(rows.companion(bound, name), name)
            precision = max(precision, float(rows.xp.finfo(bound.dtype).eps))
            with rows.quietly():
                arrays[side] = cast(bound, rows.scores.dtype)
    # Bounds such as 1 - spent have gathered rounding errors, which must not make a tight row infeasible.
    # Nor must the errors of summing them in the scores' precision.
    tolerance = max(precision ** (2 / 3), 32 * float(rows.xp.finfo(rows.scores.dtype).eps))
    return rows.map(kind, (*numbers, tolerance), *arrays)


def constrained_softmax(
    x: Array, upper: float | Array = None, dim: int = -1, *, lower: float | Array = None, mask: Array = None
) -> Array:
    """The distribution with ``lower <= p <= upper`` that is nearest to ``softmax(x)``, in ``KL(p, softmax(x))``.

    Each bound is a number or an array that broadcasts to the scores, and the result is differentiable in it.
    The bounds of masked and ``-inf`` scores are ignored. If the others leave no distribution, this raises
    `InfeasibleError`.
    """
    return _constrained("constrained_softmax", Rows(x, dim, mask), lower, upper)


def constrained_sparsemax(
    x: Array, upper: float | Array = None, dim: int = -1, *, lower: float | Array = None, mask: Array = None
) -> Array:
    """The distribution with ``lower <= p <= upper`` that is nearest to the scores. See `constrained_softmax`."""
    return _constrained("constrained_sparsemax", Rows(x, dim, mask), lower, upper)
