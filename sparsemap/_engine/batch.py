"""A model's batch of problems, ready to be solved with any scores."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from sparsemap._base.arrays import Numbers, Shape
from sparsemap._engine.description import Description
from sparsemap._engine.failures import explain
from sparsemap._engine.layout import Halves
from sparsemap._engine.model import Model
from sparsemap._engine.options import Options
from sparsemap._engine.results import UNFINISHED, Results, is_final
from sparsemap._ext.driver.driver import Column, SolveJob

N_COLUMNS = int(Column.N_COLUMNS)

# Exact MAP branches with a factor that keeps each variable within bounds of shape (1, variables, 2). This makes it.
Clamp = Callable[[Numbers], Description]


class Batch:
    """`settings` starts with the values of the model's settings."""

    def __init__(self, model: Model, shape: Shape, settings: Sequence[Numbers], method: str, threads: int) -> None:
        self.model, self.shape, self.count, self.settings = model, shape, math.prod(shape), settings
        self.problem = model.problem(shape, iter(settings), method == "active-set")
        self.threads = 1 if self.problem.serial else threads
        self._method = method
        self._real: Numbers | None = None

    def with_model(self, model: Model) -> Batch:
        batch = Batch(model, self.shape, self.settings, self._method, self.threads)
        batch.problem.gold_rounding = self.problem.gold_rounding
        return batch

    @property
    def real(self) -> Numbers:
        """For each item, which of its variables are not padding."""
        if self._real is None:
            marks = np.zeros((self.count, self.model.layout.total), bool)
            for item, row in enumerate(marks):
                self.problem.mark_real(item, row)
            self._real = marks[:, : self.model.layout.size]
        return self._real

    def rows(self, half: Numbers | None) -> Numbers:
        """A view of scores or marginals, with one row for each item."""
        assert half is not None
        return half.reshape(self.count, math.prod(half.shape[len(self.shape) :]))

    def shaped(self, rows: Numbers) -> Numbers:
        """The inverse of `rows` for the penalised half."""
        return rows.reshape(self.shape + self.model.layout.joined_shape)

    def new_results(self, like: Halves) -> Results:
        return Results(*self._blanks(like))

    def _blanks(self, like: Halves) -> tuple[Halves, Numbers, Numbers, bytearray, dict[int, list[int]]]:
        shape = self.shape
        return self.model.layout.empty(shape, like), np.empty(shape), np.empty((*shape, N_COLUMNS)), bytearray(), {}

    def run(
        self,
        inputs: Halves,
        options: Options,
        gold: Numbers | None = None,
        items: list[int] | None = None,
        into: Results | None = None,
    ) -> Results:
        """One pass of the core over these items, by default all. With `into`, the others keep those results."""
        marginals, values, report, faces, _ = into or self._blanks(inputs)
        job = SolveJob(
            self.problem,
            options,
            count=self.count,
            inputs=inputs,
            gold=gold,
            marginals=marginals,
            values=values,
            report=report,
        )
        if faces:
            job.faces.extend(faces)
        job.run(self.count if items is None else items, self.threads)
        results = Results(marginals, values, report, job.faces, job.culprits)
        if options.max_iter is not None:
            for item in [item for item in job.culprits if is_final(results.status_of(item), options)]:
                del results.culprits[item]
        return results

    def finish(self, inputs: Halves, options: Options, gold: Numbers | None, results: Results) -> Results:
        """Let other solvers take up the items that the core has left, until one fails for good."""
        if results.culprits and results.status_of(min(results.culprits)) in UNFINISHED:
            from sparsemap._engine.unfinished import finish_items  # It imports SciPy.

            finish_items(self.model, self.problem, inputs, gold, options, results)
        return results

    def solve(
        self, inputs: Halves, options: Options, items: list[int] | None = None, into: Results | None = None
    ) -> Results:
        """The raw results, failures included."""
        return self.finish(inputs, options, None, self.run(inputs, options, None, items, into))

    def search(self, inputs: Halves, options: Options, clamp: Clamp, deadline: float) -> Results:
        """As `solve`, for the best 0/1 assignments. The options must be `integral`."""
        results = self.run(inputs, options)
        from sparsemap._engine.exact_map.batch import make_integral  # It imports SciPy.

        make_integral(self.model, clamp, self.settings, inputs, deadline, results)
        return results

    def check(self, inputs: Halves, results: Results, gold: Numbers | None = None) -> Results:
        """Raise the error of the first item that has failed."""
        if results.culprits:
            raise explain(self.model, self.problem, inputs, gold, results.report, results.culprits)
        return results
