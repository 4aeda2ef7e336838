"""Lone `Linear` factors with any bounds.

The certificate is the optimality conditions, with the value's gradients as multipliers, so it proves those too. The
marginals' gradients are checked by moving the matrix, the sides and the bounds together.
"""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import sparsemap as sm
from support.stress.checks import TOLERANCE
from support.stress.scores import ordinary, pick

NAMES = "matrix", "lower", "upper", "lower bounds", "upper bounds"


class Rows(NamedTuple):
    """Sides and bounds are given by their distances from a point, so that it stays feasible when they move."""

    matrix: np.ndarray
    point: np.ndarray
    below: np.ndarray
    above: np.ndarray
    under: np.ndarray
    over: np.ndarray

    def arguments(self):
        sums = self.matrix @ self.point
        return self.matrix, sums - self.below, sums + self.above, self.point - self.under, self.point + self.over


def random_matrix(rng, n, kind):
    m = int(rng.integers(1, max(2, int(n * pick(rng, [0.2, 0.5, 1.5])))))
    if kind == "network":
        matrix = np.zeros((m + 1, n))
        np.add.at(matrix, (rng.integers(m + 1, size=(2, n)), np.arange(n)), [[1], [-1]])
        return matrix
    matrix = rng.normal(size=(m, n)) * (rng.random((m, n)) < pick(rng, [3 / n, 8 / n, 0.5]))
    if kind in ("whole", "redundant"):
        matrix = np.round(2 * matrix)
    return np.vstack([matrix, matrix[:3].sum(0), matrix[-1]]) if kind == "redundant" else matrix


def random_rows(rng, n, log):
    kind = log["rows"] = pick(rng, ["real", "real", "whole", "redundant", "network"])
    box = log["box"] = pick(rng, ["unit", "unit", "positive", "free", "mixed", "mixed"])
    matrix, whole = random_matrix(rng, n, kind), kind != "real" and rng.random() < 0.4
    point = rng.integers(3, size=n) / 2 if whole else rng.random(n)
    under, over = point.copy(), 1 - point
    if box != "unit":
        over[:] = np.inf
    if box in ("free", "mixed"):
        under[:], point = np.inf, point - 0.5
    if box == "mixed":
        under, over = rng.choice([0, 0.5, 2, np.inf], (2, n), p=[0.05, 0.45, 0.3, 0.2])
    gaps = np.array([[0, 0], [np.inf, 0.5], [0.25, np.inf], [0.25, 0.5], [np.inf, 0], [np.inf, np.inf]])
    shares = pick(rng, [[1, 0, 0, 0, 0, 0], [0, 1, 0, 0, 0, 0], [0.2, 0.3, 0.2, 0.2, 0.05, 0.05]])
    return Rows(matrix, point, *rng.choice(gaps, len(matrix), p=shares).T, under, over)


def is_unbounded(scores, matrix, lower, upper, least, most):
    """Whether the score grows along a direction that nothing stops."""
    walls = np.vstack([matrix[upper < np.inf], -matrix[lower > -np.inf]])
    bounds = np.column_stack([-1.0 * np.isinf(least), np.isinf(most)]) * (scores > -1e8)[:, None]
    return linprog(-np.where(scores > -1e8, scores, 0), walls, np.zeros(len(walls)), bounds=bounds).fun < -1e-9


def check_optimality(scores, temperature, u, arguments, slopes, tolerance):
    matrix, lower, upper, least, most = arguments
    allowed = scores > -1e8
    assert not u[~allowed].any()
    sizes = np.abs(matrix).max(1, initial=0) + 1e-100
    gradient = np.where(allowed, scores - temperature * u, 0)
    multipliers, reactions = slopes["lower"] + slopes["upper"], slopes["lower bounds"] + slopes["upper bounds"]
    force = tolerance * max(temperature, np.abs(gradient[u != 0]).max(initial=0) / (np.abs(u).max() + 1e-300), 1e-9)
    force = max(force, 1e-8 * np.abs(gradient).max(), 1e-7 * np.abs(multipliers * sizes).max(), 1e-3 * tolerance)
    assert np.abs(gradient - matrix.T @ multipliers - reactions)[allowed].max(initial=0) <= force, (
        "the multipliers do not balance"
    )
    assert np.allclose(
        slopes["matrix"], -np.outer(multipliers, u), 1e-6, 1e-9 + 1e-2 * tolerance * abs(multipliers).max()
    )
    for name, gaps, signed in (
        ("lower", (matrix @ u - lower) / sizes, -slopes["lower"] * sizes),
        ("upper", (upper - matrix @ u) / sizes, slopes["upper"] * sizes),
        ("lower bounds", u - least, -slopes["lower bounds"] * allowed),
        ("upper bounds", most - u, slopes["upper bounds"]),
    ):
        assert (gaps >= -tolerance).all(), f"{name}: violated by {-gaps.min():.2g}"
        assert (signed >= -force).all(), f"{name}: a multiplier has the wrong sign"
        assert (np.minimum(gaps / tolerance, signed / force) <= 1).all(), f"{name}: a slack one has a multiplier"


def check_differences(rng, solve, rows, solution, units):
    """Returns whether the one-sided differences agreed."""
    size, grad = np.abs(rows.point).max() or 1.0, rng.normal(size=len(rows.point))
    moves = Rows(0, size * rng.normal(size=len(rows.point)), 0, 0, 0, 0)
    if np.linalg.matrix_rank(rows.matrix / units) == len(rows.matrix):
        moves = moves._replace(matrix=units * rng.normal(size=rows.matrix.shape) * (rows.matrix != 0))
    moves = moves._replace(
        **{name: rng.normal() * np.nan_to_num(getattr(rows, name), posinf=0) for name in Rows._fields[2:]}
    )
    found = solution.constraint_vjp(grad)
    # A long step can cross kinks on both sides alike.
    for step in (2.0**-17, 2.0**-22):
        ahead, behind = (Rows(*(a + signed * b for a, b in zip(rows, moves, strict=True))) for signed in (step, -step))
        first, second = ((solve(each).marginals - solution.marginals) / step / size for each in (ahead, behind))
        tolerance = 1e-3 * (1 + np.abs(first).max())
        if np.abs(first + second).max() > tolerance:
            return False
        change = 0.0
        for name, more, less in zip(NAMES, ahead.arguments(), behind.arguments(), strict=True):
            change += (found[name] * (np.where(np.isinf(more), 0, more) - np.where(np.isinf(less), 0, less))).sum()
        error = abs(change / (2 * step * size) - grad @ (first - second) / 2)
        if error <= tolerance:
            return True
    raise AssertionError(f"the gradient is off by {error:.2g}")


def try_program(rng, log):
    """Returns what was checked. `log` collects the choices."""
    n, temperature = 2 + int(min(300, rng.exponential(50))), pick(rng, [1.0] * 5 + [0.1, 10.0, 1e-3, 1e-7, 0.0, 0.0])
    kind, scale = pick(rng, ["normal"] * 4 + ["whole", "zeros"]), pick(rng, [0.05, 1, 1, 5, 50])
    size = pick(rng, [1.0] * 5 + [2.0**-10, 2.0**10])
    log.update(name="linear program", n=n, kind=kind, scale=scale, temperature=temperature, size=size)
    rows = random_rows(rng, n, log)
    if log["box"] != "unit" and temperature == 1e-7:  # The marginals themselves would be huge.
        temperature = log["temperature"] = 1e-2
    units = 2.0 ** (rng.integers(-12, 13, (len(rows.matrix), 1)) * (rng.random() < 0.3))
    rows = Rows(units * rows.matrix, size * rows.point, *size * units.T * rows[2:4], *size * np.array(rows[4:]))
    scores = size * ordinary(rng, (n,), kind, scale)
    if rng.random() < 0.2:
        scores[(rows.point == 0) & (rows.under == 0)] = -np.inf
    elif rng.random() < 0.1:  # A variable that no row needs gets a fill.
        rows.matrix[:, 0], rows.point[0], rows.under[0], scores[0] = 0, 0, 0, pick(rng, [-1e9, -1e30])
    form = pick(rng, [np.asarray, sparse.csr_array])

    def solve(rows, form=np.asarray):
        matrix, lower, upper, *bounds = rows.arguments()
        return sm.Linear(scores, form(matrix), lower, upper, bounds).solve(temperature=temperature)

    if temperature == 0 and is_unbounded(scores / min(size, 1), *rows._replace(matrix=rows.matrix / units).arguments()):
        with pytest.raises(ValueError, match="unbounded"):
            solve(rows, form)
        return "unbounded"
    solution = solve(rows)
    slopes, u = solution.constraint_vjp(value_grad=1.0), solution.marginals
    tolerance = TOLERANCE * min(size, 1)
    check_optimality(scores, temperature, u, rows.arguments(), slopes, tolerance)
    value = np.where(u == 0, 0, scores - temperature / 2 * u) @ u
    assert abs(solve(rows, form).value - value) <= TOLERANCE * (size + abs(value)), "the value is not the marginals'"
    if scores.min() < -1e8 or (temperature < 1e-3 and kind != "normal"):
        return "value"
    return "gradient" if check_differences(rng, solve, rows, solution, units) else "kink"
