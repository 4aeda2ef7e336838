"""The regulariser of entmax and its derivative in alpha, in forms that stay accurate as alpha tends to 1.

The regulariser is minus the Tsallis entropy, ``sum(p ** alpha - p) / (alpha * order)``. That is 0 / 0 at alpha 1, so it
is written with ``exprel(x) = expm1(x) / x``, which near zero comes from its Taylor series.
`order` is alpha - 1: a number, or an array with one for each row. Results keep a last axis of length 1.
"""

from __future__ import annotations

import math

from sparsemap._base.arrays import Array, is_tensor, library
from sparsemap._ext.base.tolerances import (
    EXPREL_SERIES_REACH,
    EXPREL_TERMS_DOUBLE,
    EXPREL_TERMS_SINGLE,
    LEAST_PROBABILITY,
)


def _series(x: Array, coefficients: list[float]) -> Array:
    x = x.clip(min=-EXPREL_SERIES_REACH)
    *rest, total = coefficients[:EXPREL_TERMS_SINGLE] if x.dtype.itemsize == 4 else coefficients
    for coefficient in reversed(rest):
        # On a device, one fused operation saves two passes over memory.
        total = x.new_full((), coefficient).addcmul(total, x) if is_tensor(total) else total * x + coefficient
    return total


_EXPREL = [1 / math.factorial(k + 1) for k in range(EXPREL_TERMS_DOUBLE)]
_EXPREL_SLOPE = [(k + 1) / math.factorial(k + 2) for k in range(EXPREL_TERMS_DOUBLE)]


def _exprel(x: Array) -> Array:
    """expm1(x) / x for x <= 0."""
    xp, far = library(x), x.clip(max=-EXPREL_SERIES_REACH / 2)
    return xp.where(x > -EXPREL_SERIES_REACH, _series(x, _EXPREL), xp.expm1(far) / far)


def _exprel_slope(x: Array) -> Array:
    xp, far = library(x), x.clip(max=-EXPREL_SERIES_REACH / 2)
    return xp.where(x > -EXPREL_SERIES_REACH, _series(x, _EXPREL_SLOPE), (xp.exp(far) * (far - 1) + 1) / (far * far))


def log_on_support(p: Array) -> Array:
    """The logarithm of p, but zero and with finite derivatives where p is zero."""
    xp = library(p)
    return xp.log(xp.where(p == 0, 1, p))


def regulariser_terms(p: Array, order: Array) -> Array:
    """Each entry's share of the regulariser: (p ** alpha - p) / (alpha * order)."""
    xp, fixed = library(p), isinstance(order, float)
    if fixed and order == 1:
        return p * (p - 1) / 2
    logs = xp.log(p.clip(min=LEAST_PROBABILITY))
    if fixed and order > 0:
        return p * xp.expm1(order * logs) / (order * (1 + order))
    return p * logs if fixed else p * logs * _exprel(order * logs) / (1 + order)


def regulariser(p: Array, order: Array) -> Array:
    """The sum of each row's terms."""
    return regulariser_terms(p, order).sum(-1)[..., None]


def alpha_shift(logs: Array, order: Array) -> Array:
    """Raising alpha changes p as lowering the scores by this does. The logs are `log_on_support(p)`."""
    return logs * logs * _exprel_slope(order * logs)


def regulariser_slope(p: Array, order: Array) -> Array:
    """The derivative of the regulariser in alpha."""
    return ((p * alpha_shift(log_on_support(p), order)).sum(-1)[..., None] - regulariser(p, order)) / (1 + order)
