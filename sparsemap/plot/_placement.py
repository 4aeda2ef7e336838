"""Where a graph's boxes lie, and how its edges run between them."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial.distance import cdist

from sparsemap._base.arrays import Numbers

EDGE = 74.0
BENDS = np.array([0, 0.2, -0.2, 0.35, -0.35, 0.5, -0.5, 0.7, -0.7])


def layout(hops: Numbers) -> Numbers:
    """Points whose distances follow the graph's, by stress majorisation, with the long side horizontal."""
    hops = np.minimum(hops, hops[np.isfinite(hops)].max() + 1)  # Parts that nothing joins lie just out of reach.
    n = len(hops)
    weights = (1 - np.eye(n)) / np.maximum(hops, 1) ** 2
    inverse = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1 / n)
    rng = np.random.default_rng(0)
    attempts = []
    for _ in range(math.ceil(400 / max(n, 40))):  # Small graphs can afford several starts.
        points = rng.normal(size=(n, 2))
        for _ in range(200):
            distances = cdist(points, points)
            pull = weights * hops / np.maximum(distances, 1e-9)
            points = inverse @ (pull.sum(1)[:, None] * points - pull @ points)
        attempts.append(((weights * (distances - hops) ** 2).sum(), points))
    best = min(attempts, key=lambda attempt: attempt[0])[1]
    turned: Numbers = EDGE * best @ np.linalg.svd(best)[2].T
    return turned


def separated(points: Numbers, sizes: Numbers) -> Numbers:
    """Push overlapping boxes apart, each pair along the axis where that takes less. Growth ensures an end."""
    while True:
        close = cdist(points, points, "chebyshev") < sizes.max()
        one, other = np.nonzero(close & ~np.eye(len(points), dtype=bool))
        offsets = points[one] - points[other]
        depths = (sizes[one] + sizes[other]) / 2 - np.abs(offsets)
        least = depths.min(1, keepdims=True)
        if not (least > 0).any():
            return points
        points = 1.01 * points
        np.add.at(points, one, 0.3 * np.sign(offsets) * (depths + 1) * (depths == least) * (least > 0))


def route(start: int, end: int, points: Numbers, sizes: Numbers) -> Numbers:
    """The flattest Bézier curve that passes behind the fewest boxes, where it would seem to end at them."""
    first, last = points[start], points[end]
    controls = controls_of(first, last, BENDS).clip(0, (points + sizes / 2).max(0))
    return np.array([first, controls[boxes_over(first, controls, last, points, sizes).argmin()], last])


def controls_of(first: Numbers, last: Numbers, bends: Numbers) -> Numbers:
    """Control points beside the middle of a line. A bend is their distance from it, as a share of its length."""
    return np.asarray((first + last) / 2 + bends[:, None] * (last - first)[::-1] * (1, -1))


def boxes_over(first: Numbers, controls: Numbers, last: Numbers, points: Numbers, sizes: Numbers) -> Numbers:
    """For each control point, how many of the boxes its curve passes behind."""
    curves = along(np.stack(np.broadcast_arrays(first, controls, last), -2), np.linspace(0, 1, 24))
    within = [np.abs(curves[..., axis, None] - points[:, axis]) < sizes[:, axis] / 2 + 3 for axis in (0, 1)]
    return np.asarray((within[0] & within[1]).any(0).sum(1))


def along(curves: Numbers, times: Numbers | float) -> Numbers:
    """Points of quadratic Bézier curves ``(..., 3, 2)``, as ``(*times.shape, ..., 2)``."""
    t = np.asarray(times)
    return np.tensordot(np.stack([(1 - t) ** 2, 2 * t * (1 - t), t**2], -1), curves, (-1, -2))
