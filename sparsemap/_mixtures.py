"""Writes a solution as a mixture of structures, on NumPy arrays.

The active set's face is such a mixture already. Other items are solved again on just the parts that are in use, and
then peeled if rows describe the factor, or else by the active set.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sparsemap._arrays import Numbers, expand, item_name
from sparsemap._core import N_COLUMNS, Task, solve_items
from sparsemap._ext.mixtures import MAX_STRUCTURES, MeasureJob, ReadJob, RestrictJob, WeighJob, first_difference
from sparsemap._ext.solve import Column, Status
from sparsemap.errors import ConvergenceError

if TYPE_CHECKING:
    from sparsemap.factors.base import Factor


class Saved(NamedTuple):
    """What a solve left behind."""

    report: Numbers
    faces: Numbers
    marginals: Sequence[Numbers]  # of the scores
    inputs: Sequence[Any]  # the scores, the extra scores and then the task's settings
    precision: float  # of the marginals, which huge scores lower


class Mixtures:
    """`choices`, `probabilities` and `batch_index` are as `Distribution` takes them."""

    def __init__(self, task: Task, factor: Factor, seed: int | None, saved: Saved, threads: int) -> None:
        self.batch, self.layout = task.batch, task.model.layout
        count = math.prod(task.batch)
        self._faces, sizes = saved.faces, np.zeros((count, 3), np.int64)
        self._starts = saved.report.reshape(count, N_COLUMNS)[:, Column.FACE].astype(np.int64)
        MeasureJob(self._faces, self._starts, sizes).run(count, 1)
        missing = (sizes[:, 0] == 0) | (seed is not None)
        if missing.any():
            # Under ties the engines can choose different faces, so an item keeps to its engine.
            peeled = (sizes[:, 1] == 0) & (
                task.options.method == "auto" and factor._priority > 0 and not factor._extras
            )
            if sizes[~peeled, 2].max(initial=0) > MAX_STRUCTURES:
                item = np.argmax(sizes[:, 2] * ~peeled)
                raise MemoryError(
                    f"{item_name(int(item), task.batch)}the mixture needs over {MAX_STRUCTURES} structures"
                )
            for peel, items in ((True, missing & peeled), (False, missing & ~peeled)):
                if items.any():
                    self._solve_again(task, factor, seed, saved, np.flatnonzero(items), peel, threads)
            MeasureJob(self._faces, self._starts, sizes).run(count, 1)
        # An item that is all padding has no face, and one structure: the empty one.
        counts = np.maximum(sizes[:, 0], 1)
        self._offsets, total = np.cumsum(counts) - counts, counts.sum()
        self.batch_index, self.probabilities = np.repeat(np.arange(count, dtype=np.int64), counts), np.ones(total)
        labels = factor._labels
        if labels is None:
            self.choices = np.zeros((total, *factor._given.shape), np.float64 if factor._valued else np.int64)
        else:
            self.choices = np.full((total, len(labels)), -1, np.int64)
        places = np.empty(self.layout.size, np.int32)
        places[factor._given.ravel()] = np.arange(self.layout.size)
        job = ReadJob(self._faces, self._starts, self._offsets, self.probabilities, self.choices, places, labels)
        job.run(count, threads)

    def weigh(self, changes: Sequence[Numbers | None], threads: int) -> Numbers:
        """How the probabilities change with the marginals of each array of scores."""
        result = np.zeros(len(self.probabilities))
        self._multiply(self.layout.join_scores(changes, self.batch), result, False, threads)
        return result

    def pull_back(self, grad: Numbers, threads: int) -> list[Numbers]:
        """The transpose of `weigh`."""
        result = self.layout.empty_scores(self.batch, grad)
        result.fill(0)
        self._multiply(result, np.ascontiguousarray(grad, np.float64), True, threads)
        return self.layout.split_scores(result, self.batch)

    def _multiply(self, marginals: Numbers, probabilities: Numbers, transposed: bool, threads: int) -> None:
        job = WeighJob(self._faces, self._starts, self._offsets, marginals, probabilities, transposed)
        job.run(len(self._starts), threads)

    def _solve_again(
        self, task: Task, factor: Factor, seed: int | None, saved: Saved, items: Numbers, peel: bool, threads: int
    ) -> None:
        batch, layout, count = task.batch, self.layout, len(self._starts)
        arrays = [a if a is None else expand(a, batch + s) for a, s in zip(saved.inputs, layout.shapes, strict=False)]
        scores, extra = layout.join(arrays, batch)
        assert scores is not None
        marginals = layout.join_scores(saved.marginals, batch)
        if not factor._valued:
            kept = layout.empty_scores(batch, scores)
            restricter = RestrictJob(
                self._faces, self._starts, scores, marginals.astype(scores.dtype, copy=False), kept
            )
            restricter.run(items.tolist(), 1)
            scores = kept
        problem = task.model.with_factor(factor).problem(batch, iter(saved.inputs[len(layout.shapes) :]), not peel)
        options = task.options._replace(tol=None, max_iter=None, listing=1 if seed is None else 2 + seed)
        (found, _), _, report, job = solve_items(
            problem, Task(task.model, batch, options), (scores, extra), None, threads, items.tolist()
        )
        assert found is not None
        report = report.reshape(count, N_COLUMNS)[items]
        _check(task, items, report[:, Column.STATUS], found, marginals.astype(found.dtype, copy=False), saved.precision)
        starts = report[:, Column.FACE].astype(np.int64)
        # The faces that still serve stay where they are.
        old = self._faces if len(items) < count else self._faces[:0]
        self._starts[items] = np.where(starts < 0, -1, starts + len(old))
        self._faces = np.concatenate([old, np.frombuffer(job.faces)]) if len(old) else np.frombuffer(job.faces)


def _check(task: Task, items: Numbers, statuses: Numbers, found: Numbers, marginals: Numbers, precision: float) -> None:
    """The second solve reads the caller's arrays again, so it is trusted only if it ends where the first did."""
    batch = task.batch
    if (statuses == Status.stopped).any():
        item = items[np.argmax(statuses == Status.stopped)]
        raise ConvergenceError(f"{item_name(item, batch)}the active set found no mixture within its limits")
    failed = items[statuses != Status.solved]
    wrong = first_difference(found, marginals, math.prod(batch), items.tolist(), 1e-5 + precision)
    if wrong < 0 and not len(failed):
        return
    where = item_name(failed[0] if wrong < 0 else wrong, batch)
    if task.options.tol is not None or task.options.max_iter is not None:
        raise ConvergenceError(
            f"{where}these approximate marginals are no mixture of structures; solve with the default tol and "
            'max_iter, or with method="active-set"'
        )
    raise RuntimeError(f"{where}the scores, their padding or the marginals were changed in place after solve()")
