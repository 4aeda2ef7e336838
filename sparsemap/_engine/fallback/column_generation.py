"""Finds the multipliers of a program's rows with a general solver, where Newton's method has stopped.

PIQP, an interior-point method (Schwan et al., 2023), takes quadratic programs, and HiGHS takes linear ones. Tables and
sequences are written out in full. Any other block that has only an oracle becomes a mixture of the vertices that are
known so far, and gains vertices until the multipliers call for no more. That is the column generation of Dantzig and
Wolfe (1960).

Lazy rows are added in the same loop. Each row may be violated at a high price, which keeps this master problem
feasible and its multipliers bounded. Newton's method then finishes from its answer.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import piqp
from scipy import sparse

from sparsemap._base.arrays import Numbers
from sparsemap._engine.fallback.highs import UNBOUNDED, run_linear
from sparsemap._engine.fallback.matrices import Hull, Rows, diagonal, link_hulls, read_counts, read_rows
from sparsemap._ext.base.tolerances import (
    HIGHS_DUAL,
    HIGHS_PRIMAL,
    HIGHS_ZERO,
    MASTER_VIOLATION,
    NEGLIGIBLE_LEEWAY,
    PIQP_ABSOLUTE,
    PIQP_RELATIVE,
)
from sparsemap._ext.driver.driver import Export, Status

PRICES = (10.0, 1000.0, 100000.0)  # A violation costs these multiples of the largest score, in turn.
MAX_ROUNDS = 300
HIGHS_OPTIONS: dict[str, Any] = {
    "primal_feasibility_tolerance": HIGHS_PRIMAL,
    "dual_feasibility_tolerance": HIGHS_DUAL,
    "small_matrix_value": HIGHS_ZERO,
}


class Point(NamedTuple):
    marginals: Numbers
    multipliers: Numbers
    violation: float  # The most by which a hard row is violated past its leeway.


def find_multipliers(export: Export) -> int:
    master = _Master(export)
    if export.proves_conflict(np.zeros(len(master.rows.bound))):  # Some block has no vertex.
        return Status.infeasible
    for price in PRICES:
        point = master.generate(price)
        if point is None and master.has_ray():
            return Status.unbounded
        if point is None and master.is_open and price < PRICES[-1]:
            continue  # At this price, violating a row paid without limit.
        if point is None:
            return Status.stopped
        if point.violation <= MASTER_VIOLATION:
            break
        if export.proves_conflict(point.multipliers):
            return Status.infeasible
    assert point is not None
    rows = master.rows
    # Rows that agree only within the rounding of their numbers are made to agree exactly.
    excess = np.clip(rows.matrix @ point.marginals - rows.bound, -rows.leeway, rows.leeway)
    moved = (rows.leeway > NEGLIGIBLE_LEEWAY) & np.isinf(np.where(excess > 0, rows.highest, rows.lowest))
    multipliers = np.clip(point.multipliers, rows.lowest, rows.highest)
    export.start_from(point.marginals, multipliers, rows.bound + np.where(moved, excess, 0))
    return Status.solved


class _Master:
    def __init__(self, export: Export) -> None:
        self.export = export
        self.scores, self.weights, _ = export.variables()
        self.size, self.allowed = len(self.scores), self.scores > -np.inf
        self.rows, self.counts = read_rows(export, self.size), read_counts(export, self.size)
        # The penalty pulls on marginals that rows or bounds hold this far from zero.
        self.reach = max(np.abs(np.clip(0, *export.bounds())).max(initial=0), np.abs(self.rows.bound).max(initial=0))
        self.reach *= np.max(np.abs(export.bounds()), initial=0) > 1
        self.hulls = [Hull(export, *block) for block in export.hulls()]
        for hull in self.hulls:
            if not hull.complete:
                hull.extend(self.scores)

    @property
    def is_open(self) -> bool:
        """Whether it is a linear program with some infinite bound."""
        return not self.export.penalised and bool(np.isinf(self.export.bounds()).any())

    def has_ray(self) -> bool:
        """Whether the score grows along a direction that no bound or row ever stops."""
        if not self.is_open:
            return False
        rows, (lower, upper), gains = self.rows, self.export.bounds(), np.where(self.allowed, self.scores, 0)
        sides = np.where(rows.lowest == -np.inf, 0, -np.inf), np.where(rows.highest == np.inf, 0, np.inf)
        bounds = -1.0 * np.isinf(lower), 1.0 * np.isinf(upper)
        solver = run_linear(-gains, bounds, rows.matrix, sides, **HIGHS_OPTIONS)
        return bool(gains @ np.array(solver.getSolution().col_value) > HIGHS_DUAL)

    def generate(self, price: float) -> Point | None:
        for _ in range(MAX_ROUNDS):
            point = self._solve(price)
            if point is None:
                return None
            # A linear program has no penalty, so its blocks are asked about the best points near the present one.
            reduced = self.scores - self.rows.matrix.T @ point.multipliers
            if not self.export.penalised:
                reduced += self.weights * point.marginals
            grown = [hull.extend(reduced) for hull in self.hulls if not hull.complete]
            if point.violation <= MASTER_VIOLATION and self.export.add_violated(point.marginals, 10 * MASTER_VIOLATION):
                self.rows = read_rows(self.export, self.size)
            elif not any(grown):
                return point
        return None

    def _solve(self, price: float) -> Point | None:
        """The variables are the marginals, the vertices' probabilities, and the slacks of the rows and the counts."""
        rows, counts, kept = self.rows, self.counts, self.allowed.copy()
        lower, upper = self.export.bounds()
        for hull in self.hulls:
            kept[hull.span] &= hull.complete or abs(hull.vertices).sum(0) > 0
            lower[hull.span], upper[hull.span] = -np.inf, np.inf
        linked, mixtures, right = link_hulls(self.hulls, self.size)
        gains = np.concatenate([self.scores[kept], *(hull.gains for hull in self.hulls)])
        slacks, slack_costs, slack_limits = _slacks(
            rows, price * (1 + np.abs(gains).max(initial=0) + self.export.penalised * self.reach)
        )
        free = counts.lower < counts.upper
        matrix = sparse.bmat(
            [
                [rows.matrix[:, kept], None, slacks, None],
                [counts.matrix[:, kept], None, None, -diagonal(np.ones(len(free)))[:, free]],
                [linked[:, kept], mixtures, None, None],
            ],
            format="csr",
        )
        right = np.concatenate([rows.bound, counts.lower, right])
        used = np.diff(matrix.indptr) > 0
        costs = np.concatenate([-gains, slack_costs, np.zeros(free.sum())])
        limits = [upper[kept], np.full(mixtures.shape[1], np.inf), slack_limits, (counts.upper - counts.lower)[free]]
        bounds = np.append(lower[kept], np.zeros(len(costs) - kept.sum())), np.concatenate(limits)
        if self.export.penalised:
            curvature = np.append(self.weights[kept], np.zeros(len(costs) - kept.sum()))
            found = _solve_quadratic(curvature, costs, bounds, matrix[used], right[used])
        else:
            found = _solve_linear(costs, bounds, matrix[used], right[used], max(1, self.export.unit / 100))
        if found is None:
            return None
        marginals = np.zeros(self.size)
        marginals[kept] = np.clip(found[0], *bounds)[: kept.sum()]
        excess = rows.matrix @ marginals - rows.bound
        hard = np.isinf(np.where(excess > 0, rows.highest, rows.lowest))
        violation = np.max(np.abs(excess) - rows.leeway, where=hard, initial=0)
        return Point(marginals, found[1][: len(excess)], violation)


def _slacks(rows: Rows, price: float) -> tuple[Any, Numbers, Numbers]:
    """Their columns, costs and upper bounds. A row's leeway is a slack at half the price, so it is used first."""
    columns, costs, limits = [], [], []
    for sign, penalty in ((-1, rows.highest), (1, -rows.lowest)):
        lenient = np.isinf(penalty) & (rows.leeway > NEGLIGIBLE_LEEWAY)
        columns += [sign * diagonal(np.ones(len(penalty))), sign * diagonal(rows.leeway)[:, lenient]]
        costs += [np.where(np.isinf(penalty), price, penalty), price / 2 * rows.leeway[lenient]]
        limits += [np.full(len(penalty), np.inf), np.ones(lenient.sum())]
    return sparse.hstack(columns), np.concatenate(costs), np.concatenate(limits)


def _solve_quadratic(
    curvature: Numbers, costs: Numbers, bounds: tuple[Numbers, Numbers], matrix: Any, right: Numbers
) -> tuple[Numbers, Numbers] | None:
    solver = piqp.SparseSolver()
    settings = solver.settings
    settings.eps_abs = settings.eps_duality_gap_abs = PIQP_ABSOLUTE
    settings.eps_rel = settings.eps_duality_gap_rel = PIQP_RELATIVE
    settings.max_iter, settings.preconditioner_scale_cost = 100, True
    hessian, matrix = sparse.csc_matrix(diagonal(curvature)), sparse.csc_matrix(matrix)
    solver.setup(hessian, costs, matrix, right, x_l=bounds[0], x_u=bounds[1])
    solver.solve()  # Even short of these tolerances, its answer is a good start.
    x, y = np.array(solver.result.x), np.array(solver.result.y)
    return (x, y) if np.isfinite(x).all() and np.isfinite(y).all() else None


def _solve_linear(
    costs: Numbers, bounds: tuple[Numbers, Numbers], matrix: Any, right: Numbers, scale: float
) -> tuple[Numbers, Numbers] | None:
    """HiGHS has absolute tolerances. The scale keeps them small in the caller's units, where those are large."""
    solver = run_linear(scale * costs, bounds, matrix, (right, right), **HIGHS_OPTIONS)
    solution = solver.getSolution()
    if not solution.dual_valid or solver.getModelStatus() in UNBOUNDED:
        return None
    return np.array(solution.col_value), -np.array(solution.row_dual) / scale
