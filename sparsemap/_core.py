"""Calls into the compiled core, on NumPy arrays."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsemap._arrays import Numbers, Shape, item_name
from sparsemap._ext.argmax import ArgmaxJob
from sparsemap._ext.backward import BackwardJob
from sparsemap._ext.problem import Problem
from sparsemap._ext.solve import Column, SolveJob, Status
from sparsemap._failures import explain
from sparsemap._layout import Halves, Layout
from sparsemap._model import Gold, Model
from sparsemap._threads import pool
from sparsemap.errors import ConvergenceError, ConvergenceWarning

METHODS = ("auto", "active-set")


class Options(NamedTuple):
    temperature: float = 1.0
    method: str = "auto"
    tol: float | None = None
    max_iter: int | None = None
    margin: float = 0.0
    integral: bool = False

    def checked(self) -> Options:
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {METHODS}, not {self.method!r}")
        if not (self.temperature == 0 or 1e-100 <= self.temperature <= 1e100):
            raise ValueError(f"temperature must be 0, or from 1e-100 to 1e100, not {self.temperature}")
        if not 0 <= self.margin < math.inf:
            raise ValueError(f"margin must be finite and not negative, not {self.margin}")
        if self.tol is not None and not 0 <= self.tol < math.inf:
            raise ValueError(f"tol must be finite and not negative, not {self.tol}")
        if self.max_iter is not None and not (isinstance(self.max_iter, numbers.Integral) and self.max_iter >= 0):
            raise ValueError(f"max_iter must be a whole number, not {self.max_iter}")
        return self


class Task(NamedTuple):
    """What to compute. With `labels`, that is each row's best choice; otherwise marginals, or with gold a loss."""

    model: Model
    options: Options = Options()
    gold: Sequence[Gold] = ()
    labels: Numbers | None = None


class Results(NamedTuple):
    marginals: Halves
    values: Numbers
    report: Numbers
    job: SolveJob


def solve_items(
    problem: Problem,
    layout: Layout,
    inputs: Halves,
    gold: Numbers | None,
    options: Options,
    threads: int,
    items: list[int] | None = None,
) -> Results:
    """The core's raw results, failures included."""
    assert inputs[0] is not None
    count = len(inputs[0])
    marginals, values, report = layout.empty(count, inputs), np.empty((count, 1)), np.empty((count, Column.N_COLUMNS))
    job = SolveJob(
        problem,
        (*inputs, gold),
        (*marginals, values, report),
        options.temperature,
        options.margin,
        options.tol,
        options.max_iter,
    )
    job.run(count if items is None else items, threads, pool())
    return Results(marginals, values, report, job)


def forward(
    task: Task, batch: Shape, arrays: Sequence[Numbers | None], settings: Sequence[Numbers], threads: int
) -> list[Numbers]:
    """Returns marginals for each array, then the values, the report and the faces; or the choices alone."""
    model, options, layout = task.model, task.options, task.model.layout
    inputs, values = layout.join(arrays, batch), iter(settings)
    problem = model.problem(batch, values, options.method == "active-set")
    if task.labels is not None:
        choices = np.full((math.prod(batch), len(task.labels)), model.factors[0]._no_choice, np.int64)
        job = ArgmaxJob(problem, *inputs, task.labels.reshape(-1), choices)
        job.run(len(choices), threads, pool())
        if not job.failures:
            return [choices.reshape((*batch, len(task.labels)))]
        # The general route fails in the same way, and says why.
    gold = _encode_gold(task, batch, list(values)) if task.gold else None
    results = solve_items(problem, layout, inputs, gold, options, threads)
    if options.integral and not results.job.culprits:
        from sparsemap._integral import make_integral  # SciPy's optimisers are slow to import

        results = make_integral(model, batch, settings, inputs, results, threads)
    if results.job.culprits:
        raise explain(model, problem, batch, inputs, gold, results.report, results.job.culprits)
    if results.job.stopped:
        _report_stop(results.report, batch, options)
    return [
        *layout.split(results.marginals, batch),
        results.values.reshape(batch),
        results.report.reshape((*batch, Column.N_COLUMNS)),
        np.frombuffer(results.job.faces),
    ]


def backward(
    layout: Layout, faces: Numbers, report: Numbers, vectors: Sequence[Numbers | None], threads: int
) -> list[Numbers]:
    """The product of the (symmetric) Jacobian of the marginals with one vector for each array."""
    batch = report.shape[:-1]
    count, inputs = math.prod(batch), layout.join(vectors, batch)
    outputs = layout.empty(count, inputs)
    job = BackwardJob(faces, np.ascontiguousarray(report.reshape(count, Column.N_COLUMNS)), inputs, outputs)
    job.run(count, threads, pool())
    if job.stopped:
        raise ConvergenceError("the linear system of the backward pass is too ill-conditioned to solve")
    return layout.split(outputs, batch)


def _encode_gold(task: Task, batch: Shape, values: list[Numbers]) -> Numbers:
    if task.gold[0].literals is None:
        return task.gold[0].encode(values[0], batch)
    joined = np.zeros((math.prod(batch), task.model.layout.size), np.int8)
    for gold, value in zip(task.gold, values, strict=True):
        assert gold.literals is not None
        negated = gold.literals < 0
        joined[:, np.where(negated, ~gold.literals, gold.literals)] = gold.encode(value, batch) ^ negated
    return joined


def _report_stop(report: Numbers, batch: Shape, options: Options) -> None:
    stopped = np.flatnonzero(report[:, Column.STATUS] == Status.stopped)
    iterations, gap = report[stopped[0], [Column.ITERATIONS, Column.GAP]]
    message = f"{item_name(stopped[0], batch)}stopped after {iterations:.0f} iterations with a duality gap of {gap:.3g}"
    if options.max_iter is None:
        raise ConvergenceError(f"{message}; set max_iter to accept an approximation")
    warnings.warn(f"{message} ({len(stopped)} of {len(report)} items are approximate)", ConvergenceWarning, 2)
