"""Writes a solution as a mixture of structures (a Carathéodory decomposition).

The active set's face is such a mixture already. Other items are solved again on just the parts that are in use. If
rows describe the factor, its structures are then peeled off one by one, and otherwise the active set lists them.
The first follows Grötschel, Lovász and Schrijver (1988), and the second Niculae et al. (2018).
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsemap._base.arrays import Numbers, expand, item_name
from sparsemap._engine.batch import N_COLUMNS, Batch
from sparsemap._engine.description import Description
from sparsemap._engine.solve import Task
from sparsemap._ext.base.tolerances import CHANGED_MARGINALS
from sparsemap._ext.decomposition.decomposition import (
    MAX_STRUCTURES,
    MeasureJob,
    ReadJob,
    RestrictJob,
    WeighJob,
    first_difference,
)
from sparsemap._ext.driver.driver import Column, Status
from sparsemap.errors import ConvergenceError

FACE = int(Column.FACE)


class Saved(NamedTuple):
    """What a solve left behind."""

    values: Numbers
    report: Numbers
    faces: Numbers
    marginals: Sequence[Numbers]  # Those of the extra scores are left out.
    inputs: Sequence[Any]  # The scores, the extra scores and then the task's settings.
    eps: float  # The precision in which the caller got the marginals.


class Mixtures:
    """`choices`, `probabilities` and `batch_index` are as `Distribution` takes them.

    `factor` is the model's only one, or for a graph without factors, one that leaves its variables free.
    """

    def __init__(self, task: Task, factor: Description, seed: int | None, saved: Saved, threads: int) -> None:
        self.batch, self.layout = task.batch, task.model.layout
        count = math.prod(task.batch)
        self._faces, self._offsets, sizes = saved.faces, np.empty(count, np.int64), np.empty((count, 3), np.int64)
        self._starts = saved.report.reshape(count, N_COLUMNS)[:, FACE].astype(np.int64)
        measured = self._measure(sizes)
        if not measured.complete or seed is not None:
            for fast, items in _routes(task, factor, sizes.tolist(), seed is not None).items():
                self._solve_again(task, factor, seed, saved, items, fast, threads)
            measured = self._measure(sizes)
        total, labels, size = measured.total, factor.form.labels(), self.layout.size
        self.batch_index, self.probabilities = np.empty(total, np.int64), np.empty(total)
        shape = factor.choice_shape(labels)
        self.choices = np.empty((total, *shape), np.float64 if factor.form.valued else np.int64)
        self.choices.fill(0 if labels is None else -1)
        places = np.empty(size, np.int32)
        places[factor.variables.ravel()] = np.arange(size)
        outputs = self.probabilities, self.batch_index, self.choices
        ReadJob(self._faces, self._starts, self._offsets, *outputs, places, labels).run(count, threads)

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

    def _measure(self, sizes: Numbers) -> MeasureJob:
        job = MeasureJob(self._faces, self._starts, sizes, self._offsets)
        job.run(len(sizes), 1)
        return job

    def _multiply(self, marginals: Numbers, probabilities: Numbers, transposed: bool, threads: int) -> None:
        job = WeighJob(self._faces, self._starts, self._offsets, marginals, probabilities, transposed)
        job.run(len(self._starts), threads)

    def _solve_again(
        self,
        task: Task,
        factor: Description,
        seed: int | None,
        saved: Saved,
        items: list[int],
        fast: bool,
        threads: int,
    ) -> None:
        batch, layout, count = task.batch, self.layout, len(self._starts)
        arrays = [a if a is None else expand(a, batch + s) for a, s in zip(saved.inputs, layout.shapes, strict=False)]
        scores, extra = layout.join(arrays, batch)
        assert scores is not None
        marginals = layout.join_scores(saved.marginals, batch)
        if not factor.form.valued:
            kept = layout.empty_scores(batch, scores)
            restricter = RestrictJob(
                self._faces, self._starts, scores, marginals.astype(scores.dtype, copy=False), kept
            )
            restricter.run(items, 1)
            scores = kept
        model = task.model if task.model.factors else task.model.with_factor(factor)
        problems = Batch(model, batch, saved.inputs[len(layout.shapes) :], "auto" if fast else "active-set", threads)
        options = task.options._replace(tol=None, max_iter=None, list_structures=True, seed=seed)
        results = problems.run((scores, extra), options, items=items)
        if not options.integral:
            problems.finish((scores, extra), options, None, results)
        found, report, faces = results.marginals[0], results.report.reshape(count, N_COLUMNS), results.faces
        assert found is not None
        _check(task, saved, items, report, results.culprits, found, marginals.astype(found.dtype, copy=False))
        starts = report[items, FACE].astype(np.int64)
        # The faces that still serve stay where they are.
        old = self._faces if len(items) < count else self._faces[:0]
        self._starts[items] = np.where(starts < 0, -1, starts + len(old)) if len(old) else starts
        self._faces = np.concatenate([old, np.frombuffer(faces)]) if len(old) else np.frombuffer(faces)


def _routes(task: Task, factor: Description, sizes: list[list[int]], everything: bool) -> dict[bool, list[int]]:
    """The items to solve again, keyed by whether the fast engine goes first."""
    routes: dict[bool, list[int]] = {}
    may_peel = task.options.method == "auto" and factor.may_peel
    for item, (listed, by_active_set, dimension) in enumerate(sizes):
        # Under ties the engines can choose different faces, so an item keeps to its engine.
        fast = not by_active_set
        if dimension > MAX_STRUCTURES and not may_peel:
            raise MemoryError(f"{item_name(item, task.batch)}the mixture needs over {MAX_STRUCTURES} structures")
        if everything or not listed:
            routes.setdefault(fast, []).append(item)
    return routes


def _check(
    task: Task, saved: Saved, items: list[int], report: Numbers, failed: Iterable[int], found: Numbers, given: Numbers
) -> None:
    """The second solve reads the caller's arrays again, so it is trusted only if it ends where the first did."""
    wrong = min(failed, default=-1)
    if wrong >= 0 and report[wrong, Column.STATUS] == Status.stopped:
        raise ConvergenceError(f"{item_name(wrong, task.batch)}the active set found no mixture within its limits")
    if wrong < 0:
        wrong = first_difference(found, given, len(report), items, CHANGED_MARGINALS + saved.eps)
    if wrong < 0:
        return
    where = item_name(wrong, task.batch)
    if task.options.tol is not None or task.options.max_iter is not None:
        raise ConvergenceError(
            f"{where}these approximate marginals are no mixture of structures; solve with the default tol and "
            'max_iter, or with method="active-set"'
        )
    raise RuntimeError(f"{where}the scores, their padding or the marginals were changed in place after solve()")
