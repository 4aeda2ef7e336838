"""The checks that the soak applies both to lone factors and to graphs."""

import math
from fractions import Fraction

import numpy as np

TOLERANCE = 1e-6


def split(flat, shapes):
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    return [piece.reshape(shape) for piece, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)]


def join(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


def product(scores, amounts):
    """The inner product, where a score of -inf times an amount of zero counts as zero."""
    return (np.where(amounts == 0, 0, scores) * amounts).sum(-1)


def check_value(value, scores, point, n_parts, temperature):
    """The value is that of the marginals. Where it is huge, it can be right only relative to its size."""
    expected = Fraction(product(scores.moderate, point) - temperature / 2 * point[:n_parts] @ point[:n_parts])
    huge = [Fraction(size) * Fraction(signs @ point) for size, signs in zip(scores.sizes, scores.signs, strict=True)]
    size = Fraction(np.abs(scores.shift) @ np.abs(point))
    for level, signs in zip(scores.sizes, scores.signs, strict=True):
        size += Fraction(level) * math.ceil(np.abs(signs) @ np.abs(point))
    if size < 1e308:
        error = Fraction(float(value)) - expected - sum(huge) - Fraction(scores.shift @ point)
        assert abs(error) <= Fraction(TOLERANCE) * (1 + size), "the value is not that of the marginals"


def check_gradient(rng, solve, scores, marginals, multiply, temperature):
    """Where both one-sided differences agree, the Jacobian must give the same. Returns whether they did.

    `solve` takes flat scores, and gives the marginals and the extra marginals. `multiply` takes a flat direction, and
    gives the change in the marginals, since the Jacobian is symmetric.
    """
    direction = rng.normal(size=len(scores.moderate)) * scores.plain
    direction[marginals.size :] *= rng.random() < 0.3
    found, centre = multiply(direction).ravel() * temperature, scores.unshifted()
    # A long step can cross kinks on both sides alike, and a short one has more rounding error.
    for step, tolerance in ((2.0**-17, 1e-4), (2.0**-24, 1e-3), (2.0**-30, 3e-2)):
        (ahead, more), (behind, less) = (solve(centre + signed * temperature * direction) for signed in (step, -step))
        ahead, behind = (ahead - marginals).ravel() / step, (marginals - behind).ravel() / step
        if direction[marginals.size :].any() and np.abs(more - less).max() > 0.01:  # Tied extra marginals can jump.
            return False
        if np.abs(ahead - behind).max() > tolerance:
            return False
        if np.abs(found - ahead).max() <= 2 * tolerance:
            return True
    raise AssertionError(f"the gradient is off by {np.abs(found - ahead).max():.2g}")
