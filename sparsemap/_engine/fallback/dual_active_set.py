"""Solves a program whose rows are nearly dependent, by the dual active-set method of Goldfarb and Idnani (1983).

The problem is to project a point on the polytope that the rows describe. A linear program takes a few such steps.

Newton's method works on normal equations, which square the condition number, and so do interior-point methods.
This one keeps a dense QR factorisation of the tight rows instead. It starts from the unconstrained optimum, and moves
the multiplier of one violated row at a time. The multipliers of the tight rows follow so that those stay tight, and
a row is released when its multiplier reaches a limit.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse

from sparsemap._base.arrays import Numbers
from sparsemap._engine.fallback.dependences import add_dependences, tracked_sides
from sparsemap._engine.fallback.matrices import Rows, diagonal, read_counts, read_rows
from sparsemap._ext.base.tolerances import (
    DENSE_LEVEL_SLOPE,
    DENSE_VIOLATION,
    LARGEST_CONDITION,
    LONGEST_PROXIMAL_STEP,
    ROW_ROUNDING,
)
from sparsemap._ext.driver.driver import Export, Status

MAX_VARIABLES = 3000
EPS = float(np.finfo(float).eps)
MAX_PROXIMAL_STEPS = 30
PATIENCE = 18  # After this many proximal steps, ever steeper edges count as level.


class _Conflict(Exception):
    """The argument is the rows that conflict."""


class _NoProgress(Exception):
    pass


def solve_densely(export: Export, tilts: list[float]) -> int:
    """Appends the solution's `tilt` to the list."""
    scores = export.variables()[0]
    allowed = np.flatnonzero(scores > -np.inf)
    if export.hulls() or len(allowed) > MAX_VARIABLES:
        return Status.stopped
    marginals = np.zeros(len(scores))
    try:
        while True:
            rows, n_own = _all_rows(export, len(scores), allowed)
            projection = _Projection(rows, scores[allowed]) if export.penalised else _maximise(rows, scores[allowed])
            marginals[allowed] = projection.x
            if not export.add_violated(marginals, DENSE_VIOLATION):
                break
        sides = tracked_sides(export, rows, allowed)
        moving, tight, normals = projection.face(sides.variables)
    except _Conflict as conflict:
        export.blame_rows([row for row in conflict.args[0] if row < n_own])
        return Status.infeasible
    except _NoProgress:
        return Status.ill_conditioned
    tilts.append(projection.tilt)
    x, (lower, upper) = projection.x, projection.box
    marginals[allowed] = np.where(moving, np.clip(x, lower, upper), np.where(x - lower < upper - x, lower, upper))
    export.complete(marginals, allowed[moving], normals)
    if len(sides.rows):
        add_dependences(export, sides, rows, projection.y, tight, rows.matrix[tight][:, moving] @ normals.T)
    return Status.solved


def _all_rows(export: Export, size: int, allowed: Numbers) -> tuple[Rows, int]:
    """The program's own rows, whose number is returned, then the counts, and last the variables' bounds."""
    own, counts, n = read_rows(export, size), read_counts(export, size), len(allowed)
    pieces = [own._replace(matrix=own.matrix[:, allowed])]
    box = diagonal(np.ones(n)), *(bound[allowed] for bound in export.bounds())
    for matrix, lower, upper in (counts._replace(matrix=counts.matrix[:, allowed]), box):
        zeros = np.zeros(len(lower))
        pieces += [Rows(matrix, lower, zeros - np.inf, zeros, zeros), Rows(matrix, upper, zeros, zeros + np.inf, zeros)]
    matrices, *vectors = zip(*pieces, strict=True)
    return Rows(sparse.vstack(matrices, format="csr"), *map(np.concatenate, vectors)), len(own.bound)


def _maximise(rows: Rows, scores: Numbers) -> _Projection:
    """The proximal point method (Rockafellar, 1976). It ends once a step along the scores projects back."""
    x, size = np.zeros(len(scores)), np.abs(scores).max() or 1.0
    for step in range(MAX_PROXIMAL_STEPS):
        length = min(16.0 ** (step + 1), LONGEST_PROXIMAL_STEP) / size
        scaled = rows._replace(lowest=length * rows.lowest, highest=length * rows.highest)
        projection = _Projection(scaled, x + length * scores)
        level = max(DENSE_LEVEL_SLOPE * 2.0 ** max(step - PATIENCE, 0), projection.tilt)
        if np.abs(projection.x - x).max() <= level * length * size:
            projection.y /= length
            return projection
        x = projection.x
    raise _NoProgress


class _Projection:
    """The point nearest to the target that the rows allow. The tight rows, transposed, are q @ r."""

    def __init__(self, rows: Rows, target: Numbers) -> None:
        n, count = len(target), len(rows.bound)
        self.box = rows.bound[count - 2 * n : count - n], rows.bound[count - n :]
        self.rows, self.sizes, self.x, self.y = rows, abs(rows.matrix), np.clip(target, *self.box), np.zeros(count)
        outside = np.flatnonzero(self.x != target)
        self.tight = list(count - n * np.where((target < self.x)[outside], 2, 1) + outside)
        self.y[self.tight] = (target - self.x)[outside]
        self.q, self.r = np.asfortranarray(np.eye(n)[:, outside]), np.eye(len(outside))
        implied = np.zeros(count, bool)
        for _ in range(100 + 20 * count):
            excess = rows.matrix @ self.x - rows.bound
            idle = implied | np.where(excess > 0, self.y >= rows.highest, self.y <= rows.lowest)
            idle[self.tight] = True
            violation = np.where(idle, 0, np.abs(excess) - self._rounding())
            row = int(np.argmax(violation))
            if violation[row] <= 0:
                return
            implied = np.zeros(count, bool) if self._tighten(row) else implied | (np.arange(count) == row)
        raise _NoProgress

    @property
    def tilt(self) -> float:
        """The slope that rounding can give a level edge. Nearly dependent rows magnify it."""
        return float(4 * ROW_ROUNDING / np.abs(self.r.diagonal()).min(initial=1))

    def face(self, released: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """Which variables are `released` or off their bounds, the tight rows, and an orthonormal basis of those."""
        n, near = len(self.x), np.abs(self.rows.matrix @ self.x - self.rows.bound) <= 100 * self._rounding() + EPS
        near[self.tight] = False
        for row in np.flatnonzero(near).tolist():
            normal, outside, _ = self._split(row)
            if outside.any():
                self._insert(row, normal, outside)
        near[self.tight] = True
        moving = ~(near[-2 * n : -n] | near[-n:])
        moving[released] = True
        if len(self.tight) and np.linalg.cond(self.r) > LARGEST_CONDITION:
            raise _NoProgress
        if not moving.any() or not self.tight:
            return moving, np.flatnonzero(near), np.empty((0, moving.sum()))
        # The bounds are among the tight rows, so these singular values are 0 or 1.
        basis, values, _ = np.linalg.svd(self.q[moving], full_matrices=False)
        return moving, np.flatnonzero(near), np.ascontiguousarray(basis[:, values > 0.5].T)

    def _rounding(self) -> Numbers:
        bound = self.rows.bound
        rounding: Numbers = ROW_ROUNDING * (self.sizes @ np.abs(self.x) + np.where(np.isinf(bound), 0, np.abs(bound)))
        return rounding

    def _split(self, row: int) -> tuple[Numbers, Numbers, Numbers]:
        """The row, its part outside the span of the tight rows, and how they combine to the rest."""
        normal = self.rows.matrix[[row]].toarray()[0]
        inside = self.q.T @ normal
        outside = normal - self.q @ inside
        outside -= self.q @ (self.q.T @ outside)
        shares = linalg.solve_triangular(self.r, inside) if self.tight else inside
        independent = np.linalg.norm(outside) > 4 * ROW_ROUNDING * (np.linalg.norm(normal) + np.linalg.norm(shares))
        return normal, outside if independent else np.zeros_like(outside), shares

    def _insert(self, row: int, normal: Numbers, outside: Numbers) -> None:
        length = np.linalg.norm(outside)
        self.r = np.block([[self.r, (self.q.T @ normal)[:, None]], [np.zeros(len(self.r)), length]])
        self.q = np.column_stack([self.q, outside / length])
        self.tight.append(row)

    def _tighten(self, row: int) -> bool:
        """Move the row's multiplier until the row holds, or as far as it may. False if the tight rows imply it."""
        rows, moved = self.rows, False
        while True:
            (normal, outside, shares), tight = self._split(row), self.tight
            excess, rounding = normal @ self.x - rows.bound[row], self._rounding() + rows.leeway
            if (
                not outside.any()
                and abs(excess) <= rounding[row] + np.abs(shares) @ rounding[tight] + ROW_ROUNDING * EPS
            ):
                return moved
            sign = np.sign(excess)
            rates = np.append(-sign * shares * (np.abs(shares) > ROW_ROUNDING * np.abs(shares).max(initial=0)), sign)
            both = [*tight, row]
            limits = np.where(rates > 0, rows.highest[both], rows.lowest[both])
            rooms = np.divide(limits - self.y[both], rates, out=np.full(len(both), np.inf), where=rates != 0)
            first = int(np.argmin(rooms))
            full = abs(excess) / (outside @ outside) if outside.any() else np.inf
            step, moved = max(min(full, rooms[first]), 0), True
            if step == np.inf:
                raise _Conflict(np.array(both)[rates != 0])
            self.y[both] += step * rates
            self.x -= step * sign * outside
            if full <= rooms[first]:
                self._insert(row, normal, outside)
                self._refine()
                return True
            self.y[both[first]] = limits[first]
            if first == len(tight):
                self._refine()
                return True
            q, r = linalg.qr_delete(self.q, self.r, first, which="col", check_finite=False)
            del tight[first]
            self.q, self.r = q[:, : len(tight)], r[: len(tight)]

    def _refine(self) -> None:
        """Iterative refinement makes each tight row hold to the rounding of its own terms, however small they are."""
        if not self.tight:
            return
        for _ in range(2):
            excess = (self.rows.matrix @ self.x - self.rows.bound)[self.tight]
            self.x -= self.q @ linalg.solve_triangular(self.r, excess, trans="T")
        n, fixed = len(self.x), np.array(self.tight, int) - (len(self.y) - 2 * len(self.x))
        self.x[fixed[fixed >= 0] % n] = np.concatenate(self.box)[fixed[fixed >= 0]]
