"""Finds the best 0/1 assignment of a graph whose factors all have explicit rows, as an integer program.

HiGHS solves it by branch and cut (Huangfu and Hall, 2018, describe its simplex method).

HiGHS meets a row only to about 1e-6 of its largest coefficient. So it gets rows that are a little too wide, and its
answer is checked exactly. A row that the answer breaks is then written out digit by digit, with small whole
coefficients that HiGHS meets exactly, and the search runs again.
"""

from __future__ import annotations

import math
import time
from fractions import Fraction
from typing import Any, NamedTuple

import highspy
import numpy as np
from scipy import sparse

from sparsemap._base.arrays import Numbers
from sparsemap._engine.fallback.highs import run_highs
from sparsemap._engine.fallback.matrices import Hull, Rows, diagonal, link_hulls, read_counts, read_rows
from sparsemap._ext.base.tolerances import ROW_WIDENING, TYPICAL_COST
from sparsemap._ext.driver.driver import Export

MAX_NODES = 100_000  # A search without a time limit gives up after this many.
BASE = 64  # Digits have this base. With 1,024, HiGHS calls about one feasible program in 200 infeasible.
FINEST_BIT = 2**70  # The digits keep a coefficient's bits down to one over this.


class Found(NamedTuple):
    assignment: Numbers | None  # The best so far.
    gap: float | None  # None if that is proven to be the best.


class NoAssignment(Exception):
    def __init__(self, proven: bool) -> None:
        self.proven = proven


def search_rows(export: Export, size: int, deadline: float) -> Found | None:
    """Returns None if some factor has no finite list of rows. The assignment has `size` entries."""
    hulls = [Hull(export, *block) for block in export.hulls()]
    if export.lazy or not all(hull.complete for hull in hulls):
        return None
    scores, _, positions = export.variables()
    rows = read_rows(export, len(scores))
    program, written_out = _IntegerProgram(export, scores, rows, hulls), set[int]()
    while True:
        values, gap = program.solve(deadline)
        broken = [] if values is None else broken_rows(rows, values)
        if not broken or gap is not None or written_out >= set(broken):
            break
        for row in set(broken) - written_out:
            program.write_out(rows, row)
        written_out.update(broken)
    if values is None or broken:
        if gap is None:
            raise NoAssignment(proven=values is None)
        return Found(None, math.inf)
    assignment = np.zeros(size)
    assignment[positions[positions >= 0]] = values[positions >= 0]
    return Found(assignment, gap if gap is None else gap * export.unit)


def rows_by_position(export: Export, size: int) -> Rows:
    """The rows that do not just tie copies to their originals, over the caller's `size` variables."""
    positions = export.variables()[2]
    rows, own = read_rows(export, len(positions)), np.flatnonzero(positions >= 0)
    kept = abs(rows.matrix) @ (positions < 0) == 0
    placing = sparse.csr_array((np.ones(len(own)), (own, positions[own])), (len(positions), size))
    return Rows(rows.matrix[kept] @ placing, *(vector[kept] for vector in rows[1:]))


def broken_rows(rows: Rows, values: Numbers) -> list[int]:
    """The hard rows that a 0/1 assignment violates by more than their leeway, with exact sums."""
    terms, broken = sparse.csr_array(rows.matrix @ diagonal(values)), []
    for row in np.flatnonzero(np.isinf(rows.highest) | np.isinf(rows.lowest)).tolist():
        exact = math.fsum([*terms.data[terms.indptr[row] : terms.indptr[row + 1]], -rows.bound[row]])
        if abs(exact) > rows.leeway[row] and np.isinf(rows.highest[row] if exact > 0 else rows.lowest[row]):
            broken.append(row)
    return broken


class _IntegerProgram:
    """Its variables are the graph's, the probabilities of the tables' cells, the soft rows' slacks, and any carries."""

    def __init__(self, export: Export, scores: Numbers, rows: Rows, hulls: list[Hull]) -> None:
        self.n, counts = len(scores), read_counts(export, len(scores))
        linked, mixtures, right = link_hulls(hulls, self.n)
        soft = (rows.highest > 0) & np.isfinite(rows.highest)
        small, uneven = rows.matrix.copy(), rows.matrix.copy()
        small.data[np.abs(small.data) >= ROW_WIDENING] = 0
        uneven.data = uneven.data * BASE % 1
        room = rows.leeway + ROW_WIDENING * ((uneven.sum(1) > 0) | (rows.bound * BASE % 1 > 0))
        # HiGHS's presolve takes nearly equal coefficients for equal ones, and can then lose the best assignment.
        self.options: dict[str, Any] = {"mip_rel_gap": 0.0, "presolve": "off" if uneven.data.any() else "on"}
        lower = np.where(rows.lowest < 0, rows.bound - room - small.maximum(0).sum(1), -np.inf)
        upper = np.where(rows.highest > 0, rows.bound + room - small.minimum(0).sum(1), np.inf)
        self.matrix = sparse.bmat(
            [
                [rows.matrix - small, None, -diagonal(np.ones(len(soft)))[:, soft]],
                [counts.matrix, None, None],
                [linked, mixtures, None],
            ],
            format="csr",
        )
        self.sides = [np.concatenate([lower, counts.lower, right]), np.concatenate([upper, counts.upper, right])]
        allowed = scores > -np.inf
        gains = np.concatenate([np.where(allowed, scores, 0), *(hull.gains for hull in hulls), -rows.highest[soft]])
        self.costs = -TYPICAL_COST * gains
        self.bounds, (least, most) = [np.zeros(len(gains)), np.ones(len(gains))], export.bounds()
        self.bounds[0][: self.n], self.bounds[1][: self.n] = least > 0, np.where(most < 0, -1, allowed & (most >= 1))
        self.bounds[0][: self.n] += least > 1
        self.integral = np.arange(len(gains)) < self.n

    def solve(self, deadline: float) -> tuple[Numbers | None, float | None]:
        """The graph's variables if HiGHS found any, and the gap unless it finished."""
        limit: dict[str, Any] = {"mip_max_nodes": MAX_NODES}
        if deadline < math.inf:
            limit = {"time_limit": max(deadline - time.monotonic(), 0.0)}
        bounds, sides = (self.bounds[0], self.bounds[1]), (self.sides[0], self.sides[1])
        solver = run_highs(self.costs, bounds, self.matrix, sides, self.integral, **self.options, **limit)
        status, solution, info = solver.getModelStatus(), solver.getSolution(), solver.getInfo()
        if status == highspy.HighsModelStatus.kInfeasible:
            return None, None
        values = np.abs(np.rint(solution.col_value[: self.n])) if solution.value_valid else None
        if status == highspy.HighsModelStatus.kOptimal:
            return values, None
        if status != highspy.HighsModelStatus.kTimeLimit:
            raise NoAssignment(proven=False)
        return values, (info.objective_function_value - info.mip_dual_bound) / TYPICAL_COST

    def write_out(self, rows: Rows, row: int) -> None:
        coefficients = rows.matrix[[row]].toarray()[0]
        self.sides[0][row], self.sides[1][row] = -np.inf, np.inf
        for sign, price in ((1, rows.highest[row]), (-1, rows.lowest[row])):
            if np.isinf(price):
                self._add_digits(sign * coefficients, Fraction(sign * rows.bound[row]) + Fraction(rows.leeway[row]))

    def _add_digits(self, coefficients: Numbers, most: Fraction) -> None:
        """Long subtraction of the bound from the sum: each digit has a row, which passes a whole carry to the next."""
        columns = np.flatnonzero(coefficients)
        exact = [Fraction(coefficient) for coefficient in coefficients[columns]]
        scale = min(max(each.denominator for each in exact), FINEST_BIT)
        numbers = np.array([math.floor(each * scale) for each in [*exact, most]], object)
        digits = []
        while max(map(abs, numbers)) > BASE:
            digits.append(numbers % BASE)
            numbers //= BASE
        table, count = np.array([*digits, numbers], float), len(digits)
        sums = np.zeros((count + 1, self.matrix.shape[1]))
        sums[:, columns] = table[:, :-1]
        carries = np.eye(count + 1, count, -1) - BASE * np.eye(count + 1, count)
        self.matrix = sparse.bmat([[self.matrix, None], [sparse.csr_array(sums), sparse.csr_array(carries)]])
        self.sides = [np.append(self.sides[0], np.full(count + 1, -np.inf)), np.append(self.sides[1], table[:, -1])]
        self.bounds = [np.append(self.bounds[0], [-1] * count), np.append(self.bounds[1], [len(columns) + 1] * count)]
        self.costs, self.integral = np.append(self.costs, [0] * count), np.append(self.integral, np.ones(count, bool))
