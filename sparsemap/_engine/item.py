"""One batch item, solved on its own with any scores. Its scores and extra scores are one float64 vector."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from sparsemap._base.arrays import Numbers
from sparsemap._engine.fallback.column_generation import find_multipliers
from sparsemap._engine.fallback.dual_active_set import solve_densely
from sparsemap._engine.layout import Halves, Layout
from sparsemap._engine.options import LINEAR, Options
from sparsemap._engine.results import is_final
from sparsemap._ext.driver.driver import Column, Export, SolveJob, Status
from sparsemap._ext.model.problem import Problem

Seen = TypeVar("Seen")


class Answer(NamedTuple):
    point: Numbers  # The marginals and the extra marginals. With gold, gold is subtracted.
    value: float
    report: Numbers  # It has the columns that `Column` names.
    faces: bytearray
    culprits: list[int]

    @property
    def status(self) -> Status:
        return Status(int(self.report[Column.STATUS]))


class Unsolved(Exception):
    """Ends the work on an item. The answer says why."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


class Item:
    def __init__(self, problem: Problem, layout: Layout, index: int, inputs: Halves, count: int) -> None:
        self.problem, self.index, self.size = problem, index, layout.size
        self.real = np.zeros(layout.total, bool)
        self.places = problem.mark_real(index, self.real)
        self.scores = np.zeros(layout.total)
        for half, target in zip(inputs, self.halves(self.scores), strict=True):
            if half is not None and target is not None:
                target[:] = half.reshape(count, -1)[index]
        self.scores[~self.real] = 0
        self.tilts: list[float] = []  # Each solve by the dual active set adds its `tilt`.
        self._needs_simplex = False  # The core gave up on a linear program, and would on the next.

    def halves(self, vector: Numbers) -> Halves:
        return vector[: self.size], vector[self.size :] if len(vector) > self.size else None

    def run(
        self,
        scores: Numbers,
        options: Options,
        gold: Numbers | None = None,
        solver: Callable[[Export], int] | None = None,
    ) -> Answer:
        """One call of the core."""
        point, value, report = np.empty(len(scores)), np.empty(1), np.empty(Column.N_COLUMNS)
        inputs, outputs = self.halves(scores), self.halves(point)
        job = SolveJob(
            self.problem,
            options,
            count=1,
            inputs=inputs,
            gold=gold,
            marginals=outputs,
            values=value,
            report=report,
            first=self.index,
            solver=solver,
        )
        job.run(1, 1)
        return Answer(point, value[0], report, job.faces, job.culprits.get(0, []))

    def solve(self, scores: Numbers, options: Options, gold: Numbers | None = None) -> Answer:
        """For scores that the engines can take as they are. Raises `Unsolved`."""
        options = options._replace(reduced=True)
        linear = options.temperature == 0 and not self.problem.has_oracle
        answer = self.run(scores, options, gold, find_multipliers if linear and self._needs_simplex else None)
        if not is_final(answer.status, options):
            if linear and answer.status == Status.stopped:
                self._needs_simplex = True
            answer = self.finish(scores, options, gold, answer)
        if not is_final(answer.status, options):
            raise Unsolved(answer)
        return answer

    def finish(self, scores: Numbers, options: Options, gold: Numbers | None, answer: Answer) -> Answer:
        """Where Newton's method has stopped, or has met rows that are nearly dependent, other solvers take over."""
        options = options._replace(max_iter=None)
        if answer.status == Status.stopped and not self.problem.has_oracle:
            answer = self.run(scores, options, gold, find_multipliers)
        if answer.status in (Status.stopped, Status.ill_conditioned) and not self.problem.has_oracle:
            last = self.run(scores, options, gold, partial(solve_densely, tilts=self.tilts))
            answer = answer if last.status == Status.stopped else last
        return answer

    def inspect(self, look: Callable[[Export], Seen], scores: Numbers | None = None, options: Options = LINEAR) -> Seen:
        """Apply a function to the item's program, without solving it. Raises `Unsolved` if there is no program."""
        seen = []

        def solver(export: Export) -> int:
            seen.append(look(export))
            return Status.ill_conditioned  # Any verdict that ends the solve would do.

        answer = self.run(self.scores if scores is None else scores, options._replace(reduced=True), solver=solver)
        if not seen:
            raise Unsolved(answer)
        return seen[0]

    def best(self, scores: Numbers, options: Options = LINEAR, by_simplex: bool = False) -> Numbers:
        """A point with the highest score. The simplex method finds a vertex, where the core may stop between ties."""
        self._needs_simplex |= by_simplex
        return self.solve(scores, options).point
