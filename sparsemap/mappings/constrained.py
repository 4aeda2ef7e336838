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
    """Softmax with an upper and a lower bound on each probability.

    Probabilities that would pass a bound stop at it. The others share the remaining mass, in the proportions that
    softmax gives them. This is the distribution `p` within the bounds that minimises the Kullback-Leibler divergence
    `KL(p, softmax(x))`. One use is to limit the total attention that a word gets over several steps. From Martins and
    Kreutzer (2017).

    The result is differentiable in both bounds, which are rounded to the precision that the scores are computed in. The
    bounds of masked and `-inf` scores are ignored. NaN in an array of bounds makes its row NaN.

    Args:
        x: Scores, as an array or a tensor of any shape.
        upper: The most that each probability may be, as a number or an array that broadcasts to `x`. None sets no
            limit.
        dim: The axis along which the result sums to 1.
        lower: The least that each probability may be, given in the same way. None means 0.
        mask: Booleans that broadcast to `x`, True where a score counts. Masked and `-inf` scores get 0.

    Returns:
        Probabilities with the shape and dtype of `x`.

    Raises:
        InfeasibleError: If a row's lower bounds sum to more than 1, or its upper bounds to less than 1. A difference as
            small as their rounding error is allowed.
        ValueError: Unless `0 <= lower <= upper`.

    Examples:
        >>> import numpy as np
        >>> import sparsemap as sm
        >>> scores = np.log([0.6, 0.3, 0.1])
        >>> sm.constrained_softmax(scores, upper=0.5).round(3).tolist()
        [0.5, 0.375, 0.125]
    """
    return _constrained(CONSTRAINED_SOFTMAX, Rows(x, dim, mask), lower, upper)


def constrained_sparsemax(
    x: Array, upper: float | Array = None, dim: int = -1, *, lower: float | Array = None, mask: Array = None
) -> Array:
    """Sparsemax with an upper and a lower bound on each probability.

    The result is the distribution `p` within the bounds that minimises `sum((p - x) ** 2)`. The bounds are treated as
    in `constrained_softmax`, and the result is differentiable in both. From Malaviya et al. (2018).

    Args:
        x: Scores, as an array or a tensor of any shape.
        upper: The most that each probability may be, as a number or an array that broadcasts to `x`. None sets no
            limit.
        dim: The axis along which the result sums to 1.
        lower: The least that each probability may be, given in the same way. None means 0.
        mask: Booleans that broadcast to `x`, True where a score counts. Masked and `-inf` scores get 0.

    Returns:
        Probabilities with the shape and dtype of `x`.

    Raises:
        InfeasibleError: If no distribution lies within a row's bounds.
        ValueError: Unless `0 <= lower <= upper`.

    Examples:
        >>> import sparsemap as sm
        >>> sm.constrained_sparsemax([1.0, 0.5, -1.0], upper=0.6).round(2).tolist()
        [0.6, 0.4, 0.0]
        >>> sm.constrained_sparsemax([1.0, 0.5, -1.0], lower=0.1).round(2).tolist()
        [0.7, 0.2, 0.1]
    """
    return _constrained(CONSTRAINED_SPARSEMAX, Rows(x, dim, mask), lower, upper)
