"""Softmax and sparsemax with bounds on each probability (Martins and Kreutzer, 2017; Malaviya et al., 2018).

The solution clips ``exp(x - threshold)`` or ``x - threshold`` to the bounds, at the threshold that makes it sum to 1.
Entries between their bounds are called free. They behave as in the plain mapping, on the mass that the others leave.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsemap._backends.rows import Call, Mapping, Result, Saved
from sparsemap._base.arrays import Array, Numbers, as_scores, cast, item_name
from sparsemap._ext.base.tolerances import BOUNDS_ROUNDING_POWER, BOUNDS_SUM_ULPS
from sparsemap._ext.mappings.kernels import AT_LOWER, AT_UPPER, DISORDERED, FREE, BoundedGradientJob, BoundedJob
from sparsemap.errors import InfeasibleError
from sparsemap.mappings._jacobians import centred_product, per_unit_weight, row_sum, zero_where
from sparsemap.mappings._numbers import is_number
from sparsemap.mappings._rows import Rows


class Constrained(Mapping):
    """The settings are the lower bound, the upper bound and the tolerance of their sums.

    The two parameters, where given, replace those bounds. The results are the probabilities and each entry's state.
    """

    results = Result("score"), Result("score", "int8", constant=True)
    parameter_gradient = Result("score")
    saves_parameters = False

    def __init__(self, name: str, *, softmax: bool) -> None:
        super().__init__(name)
        self.softmax = softmax

    def forward(self, call: Call, results: Sequence[Numbers], threads: int) -> None:
        (lowest, highest, tolerance), scores, mask, lower, upper = call
        (p, states), lower, upper = results, _bound(lower, lowest, scores), _bound(upper, highest, scores)
        BoundedJob(scores, mask, p, lower, upper, states, self.softmax, tolerance).run_rows(threads)
        _raise_for_bounds(states)

    def backward(self, saved: Saved, grad: Numbers, gradients: Sequence[Any], threads: int) -> None:
        (scores, lower, upper), states = gradients, np.ascontiguousarray(saved.state)
        BoundedGradientJob(saved.output, scores, grad, states, lower, upper, self.softmax).run_rows(threads)

    def vjp(self, saved: Saved, grads: Sequence[Array], wanted: Sequence[bool]) -> Sequence[Array]:
        weights = self._weights(saved)
        free = zero_where(weights == 0, grads[0])
        mean = per_unit_weight(weights, weights * free)
        lower = self._at_bound(saved.state == AT_LOWER, weights, grads[0] - mean) if wanted[0] else None
        upper = self._at_bound(saved.state == AT_UPPER, weights, grads[0] - mean) if wanted[1] else None
        return weights * (free - mean), lower, upper

    def jvp(self, saved: Saved, scores: Array, first: Array, second: Array) -> Sequence[Array]:
        weights = self._weights(saved)
        product = centred_product(weights, scores)
        for state, tangent in ((AT_LOWER, first), (AT_UPPER, second)):
            if tangent is not None:
                moved = self._at_bound(saved.state == state, weights, tangent)
                product = product + moved - weights * per_unit_weight(weights, moved)
        return product, None

    def _weights(self, saved: Saved) -> Array:
        p = saved.output
        return (p if self.softmax else 1 + 0 * p) * (saved.state == FREE)  # The term 0 * p keeps NaN.

    def _at_bound(self, bounded: Array, weights: Array, vector: Array) -> Array:
        """With no entry free the bounds' derivatives are one-sided, and those of sparsemax count as zero."""
        if not self.softmax:
            bounded = bounded & (row_sum(weights) > 0)
        return zero_where(~bounded, vector)


CONSTRAINED_SOFTMAX = Constrained("constrained_softmax", softmax=True)
CONSTRAINED_SPARSEMAX = Constrained("constrained_sparsemax", softmax=False)


def _bound(array: Numbers | None, number: float, scores: Numbers) -> Numbers:
    """A number beyond 2 in size means the same as 2, and might overflow the scores' dtype."""
    return np.array(min(max(number, -2), 2), scores.dtype) if array is None else array


def _raise_for_bounds(states: Numbers) -> None:
    """The kernel reports a row's fault as a negative state of its first entry."""
    firsts = states[..., :1].ravel()
    if firsts.min(initial=0) < 0:
        row = int(np.argmax(firsts < 0))
        item = item_name(row, states.shape[:-1])
        if firsts[row] == DISORDERED:
            raise ValueError(f"{item}the bounds must satisfy 0 <= lower <= upper")
        raise InfeasibleError(f"{item}over unmasked scores, lower must sum to at most 1 and upper to at least 1")


def _constrained(mapping: Constrained, rows: Rows, lower: Any, upper: Any) -> Array:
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
    tolerance = max(precision**BOUNDS_ROUNDING_POWER, BOUNDS_SUM_ULPS * float(rows.xp.finfo(rows.scores.dtype).eps))
    return rows.map(mapping, (*numbers, tolerance), *arrays)


def constrained_softmax(
    x: Array, upper: float | Array = None, dim: int = -1, *, lower: float | Array = None, mask: Array = None
) -> Array:
    """The distribution with ``lower <= p <= upper`` that is nearest to ``softmax(x)``, in ``KL(p, softmax(x))``.

    Each bound is a number or an array that broadcasts to the scores, and the result is differentiable in it.
    The bounds of masked and ``-inf`` scores are ignored. If the others leave no distribution, this raises
    `InfeasibleError`.
    """
    return _constrained(CONSTRAINED_SOFTMAX, Rows(x, dim, mask), lower, upper)


def constrained_sparsemax(
    x: Array, upper: float | Array = None, dim: int = -1, *, lower: float | Array = None, mask: Array = None
) -> Array:
    """The distribution with ``lower <= p <= upper`` that is nearest to the scores. See `constrained_softmax`."""
    return _constrained(CONSTRAINED_SPARSEMAX, Rows(x, dim, mask), lower, upper)
