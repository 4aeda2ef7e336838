"""Finds the best 0/1 assignment of one item of a graph.

HiGHS searches if all factors have explicit rows. Otherwise the method is branch and bound (Land and Doig, 1960): the
linear relaxation bounds the score, and a fractional variable is fixed to 0 in one branch and to 1 in the other. Either
search serves as the oracle of a `Reduction`, which first brings extreme scores within its resolution.
"""

from __future__ import annotations

import math
import time
from contextlib import suppress
from functools import partial

import numpy as np

from sparsemap._base.arrays import Numbers
from sparsemap._engine.exact_map.integer_program import (
    MAX_NODES,
    Found,
    NoAssignment,
    broken_rows,
    rows_by_position,
    search_rows,
)
from sparsemap._engine.extreme.reduction import Polytope, Reduction, normalised
from sparsemap._engine.extreme.solve import best_vertex, exact_product
from sparsemap._engine.fallback.matrices import Rows
from sparsemap._engine.item import Answer, Item, Unsolved
from sparsemap._engine.options import LINEAR
from sparsemap._ext.base.tolerances import ACCURACY, NEARLY_WHOLE, SEARCH_GAIN, SEARCH_RESOLUTION
from sparsemap._ext.driver.driver import Column, Status

OPTIONS = LINEAR._replace(integral=True, reduced=True)


def check_range(marginals: Numbers) -> None:
    if not (np.abs(marginals - 0.5) <= 0.5 + ACCURACY).all():
        raise ValueError("an exact search covers only 0/1 assignments, but some variables lie outside [0, 1]")


class _Interrupted(Exception):
    """A search ran out of time."""


class Search:
    """`bounds` holds each variable's least and greatest value, and the item's problem reads it at every solve."""

    def __init__(self, item: Item, bounds: Numbers, deadline: float) -> None:
        self.item, self.bounds, self.deadline = item, bounds, deadline
        self._found: list[Answer] = []
        self._gap = math.inf

    def run(self, relaxed: Numbers, relaxed_value: float) -> Answer:
        """Raises `NoAssignment` if there is none, or if none was found in time."""
        item, everywhere = self.item, np.ones(len(self.item.scores), bool)
        reach = int(item.real.sum())
        polytope = Polytope(
            self._best, True, reach, SEARCH_RESOLUTION, everywhere, np.arange(len(everywhere)) < item.size
        )
        try:
            best_vertex(Reduction(polytope, item.scores, 0, 1))
            answer, gap = self._found[-1], 0.0
        except _Interrupted:
            self._try_rounding(relaxed)
            if not self._found:
                raise NoAssignment(proven=False) from None
            answer = max(self._found, key=lambda each: exact_product(item.scores, each.point))
            gap = max(0.0, min(self._gap, relaxed_value - exact_product(item.scores, answer.point)))
            answer.report[Column.STATUS] = Status.stopped
        answer.report[Column.GAP] = gap
        return answer._replace(value=exact_product(item.scores, answer.point))

    def _best(self, scores: Numbers) -> Numbers:
        found = self._search_rows(scores) or self._branch(scores)
        if found.assignment is not None:
            self._keep(found.assignment, scores)
        if found.gap is None:
            return self._found[-1].point
        # The search's own bound serves where its scores are the caller's, rescaled.
        finite = scores > -np.inf
        scale = np.abs(self.item.scores[finite]).max() / (np.abs(scores[finite]).max() or 1)
        if np.array_equal(scale * scores[finite], self.item.scores[finite]):
            self._gap = scale * found.gap
        raise _Interrupted

    def _keep(self, assignment: Numbers, scores: Numbers) -> None:
        self.bounds[:] = assignment[:, None]
        answer = self.item.solve(scores, OPTIONS)  # This finds the extra parts.
        answer.point[: self.item.size] = assignment
        self._found.append(answer)

    def _try_rounding(self, relaxed: Numbers) -> None:
        """The rounded relaxation is often feasible, and a short search may have nothing better."""
        self.bounds[:] = 0, 1
        assignment, scores = np.abs(np.rint(relaxed, dtype=float)), normalised(self.item.scores)
        if not broken_rows(self._rows(scores), assignment):
            with suppress(Unsolved):
                self._keep(assignment, scores)

    def _rows(self, scores: Numbers) -> Rows:
        return self.item.inspect(partial(rows_by_position, size=self.item.size), scores, OPTIONS)

    def _search_rows(self, scores: Numbers) -> Found | None:
        self.bounds[:] = 0, 1
        return self.item.inspect(partial(search_rows, size=self.item.size, deadline=self.deadline), scores, OPTIONS)

    def _branch(self, scores: Numbers) -> Found:
        """Depth first, on the most undecided variable, nearer value first."""
        rows = self._rows(scores)
        best, best_value, visited = None, -np.inf, 0
        nodes: list[tuple[float, dict[int, int]]] = [(np.inf, {})]
        while nodes := [node for node in nodes if node[0] > best_value]:
            if time.monotonic() > self.deadline:
                return Found(best, max(node[0] for node in nodes) - best_value)
            if visited == MAX_NODES and self.deadline == math.inf:
                raise NoAssignment(proven=False)
            (bound, fixed), visited = nodes.pop(), visited + 1
            value, marginals = self._relax(scores, fixed, bound)
            if value <= best_value:
                continue
            nearest = np.abs(np.rint(marginals))
            doubt = np.where(np.abs(marginals - nearest) > NEARLY_WHOLE, np.abs(marginals - nearest), 0)
            doubt[list(fixed)] = 0
            if not doubt.any():
                # The relaxation meets the rows only to its tolerance. A broken one needs another of its variables.
                broken = broken_rows(rows, nearest)
                if not broken:
                    best, best_value = nearest, value + SEARCH_GAIN * abs(value)
                    continue
                doubt = np.abs(rows.matrix[broken[:1]].toarray()[0])
                doubt[list(fixed)] = 0
            if doubt.any():
                variable = int(np.argmax(doubt))
                nearer = int(nearest[variable])
                nodes += [(value, {**fixed, variable: choice}) for choice in (1 - nearer, nearer)]
        if best is None:
            raise NoAssignment(proven=True)
        return Found(best, None)

    def _relax(self, scores: Numbers, fixed: dict[int, int], bound: float) -> tuple[float, Numbers]:
        """An upper bound on the score with these variables fixed, and marginals that reach it."""
        self.bounds[:] = 0, 1
        self.bounds[list(fixed)] = np.reshape(list(fixed.values()), (-1, 1))
        try:
            answer = self.item.solve(scores, OPTIONS)
        except Unsolved as failure:
            # Without a better bound, the search goes on with smaller problems.
            undecided = self.bounds.mean(1) * self.item.real[: self.item.size]
            if failure.answer.status == Status.infeasible:
                return -np.inf, undecided
            if (undecided == 0.5).any():
                return bound, undecided
            raise
        check_range(answer.point[: self.item.size])
        return answer.value, answer.point[: self.item.size]
