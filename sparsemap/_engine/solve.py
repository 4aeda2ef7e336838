"""Solves a task, and multiplies by the Jacobian of its solution. The backends call these functions."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape, item_name
from sparsemap._base.memory import check_room
from sparsemap._engine.description import Description
from sparsemap._engine.failures import explain
from sparsemap._engine.gold import Gold, encode_gold
from sparsemap._engine.layout import Halves, Layout
from sparsemap._engine.model import Model
from sparsemap._engine.options import Options
from sparsemap._engine.results import UNFINISHED, Results, is_final
from sparsemap._engine.settings import Setting
from sparsemap._ext.driver.driver import BackwardJob, Column, SolveJob, Status
from sparsemap._ext.model.problem import Problem
from sparsemap.errors import ConvergenceError, ConvergenceWarning

N_COLUMNS = int(Column.N_COLUMNS)

# A decoder goes straight to the oracle. Its last argument is the number of threads, and it returns None if it fails.
Decoder = Callable[[Model, Problem, Halves, Shape, int], list[Numbers] | None]


@dataclass(frozen=True, slots=True)
class Task:
    """What to compute: structures if there is a decoder, a loss if there is gold, and otherwise marginals.

    It is no tuple, because torch.func would look inside one and unwrap the settings.
    """

    model: Model
    batch: Shape
    options: Options
    gold: Sequence[Gold] = ()
    decoder: Decoder | None = None
    n_summed: int = 0  # The values are summed over this many of the last batch axes.
    weight: float = 1.0  # That sum is multiplied by this.
    # Exact MAP branches with a factor that keeps each variable within bounds of shape (1, variables, 2). This makes it.
    clamp: Callable[[Numbers], Description] | None = None

    @property
    def settings(self) -> list[Setting]:
        """The inputs without a gradient, in the order in which `forward` and `decode` take their values."""
        return self.model.settings + [piece.setting for piece in self.gold]


class Outputs(NamedTuple):
    """What a solve returns. A backend hands on the same record, with the arrays in the caller's library."""

    marginals: Sequence[Array]  # One array for each array of scores or extra scores. With gold, gold is subtracted.
    value: Array  # The objective value of each item, or with gold its loss.
    report: Array  # One row for each item, with the columns that `Column` names.
    faces: Array  # The faces of all items' optima, packed into one float64 vector. `backward` needs them.


def solve_items(
    problem: Problem, task: Task, inputs: Halves, gold: Numbers | None, threads: int, items: list[int] | None = None
) -> Results:
    """The raw results, failures included."""
    values, report = np.empty(task.batch), np.empty((*task.batch, N_COLUMNS))
    count, layout = values.size, task.model.layout
    marginals = layout.empty(task.batch, inputs)
    job = SolveJob(
        problem, task.options, count=count, inputs=inputs, gold=gold, marginals=marginals, values=values, report=report
    )
    job.run(count if items is None else items, 1 if problem.serial else threads)
    results = Results(marginals, values, report, job.faces, job.culprits)
    for item in [item for item in job.culprits if is_final(results.status_of(item), task.options)]:
        del results.culprits[item]
    if results.culprits and not task.options.integral and results.status_of(min(results.culprits)) in UNFINISHED:
        from sparsemap._engine.unfinished import finish_items  # It imports SciPy.

        finish_items(task.model, problem, inputs, gold, task.options, results)
    return results


def decode(task: Task, arrays: Sequence[Any], threads: int) -> list[Numbers]:
    """The arrays that the task's decoder gives. The arguments are those of `forward`."""
    assert task.decoder is not None
    problem, inputs, _ = _prepare(task, arrays)
    decoded = task.decoder(task.model, problem, inputs, task.batch, threads)
    if decoded is None:
        forward(task, arrays, threads)  # This fails in the same way, and says why.
        raise ConvergenceError("the MAP oracle found no structure")
    return decoded


def _prepare(task: Task, arrays: Sequence[Any]) -> tuple[Problem, Halves, list[Numbers]]:
    """The problem, the scores and the values of gold."""
    model, batch, layout = task.model, task.batch, task.model.layout
    check_room(math.prod(batch), layout.total)
    inputs, settings = layout.join(arrays, batch), iter(arrays[len(layout.shapes) :])
    return model.problem(batch, settings, task.options.method == "active-set"), inputs, list(settings)


def forward(task: Task, arrays: Sequence[Any], threads: int) -> Outputs:
    """`arrays` are the scores and the extra scores, expanded to the batch or None, and then the task's settings."""
    model, batch, layout = task.model, task.batch, task.model.layout
    problem, inputs, given = _prepare(task, arrays)
    gold = encode_gold(model, problem, batch, task.gold, given) if task.gold else None
    started = time.monotonic()
    results = solve_items(problem, task, inputs, gold, threads)
    if task.clamp is not None:
        from sparsemap._engine.exact_map.batch import make_integral  # It imports SciPy.

        deadline = started + (task.options.time_limit or math.inf)
        make_integral(model, task.clamp, arrays[len(layout.shapes) :], inputs, deadline, results)
    marginals, values, report, faces, culprits = results
    if culprits:
        raise explain(model, problem, inputs, gold, report, culprits)
    if (task.options.max_iter is not None or task.options.time_limit) and report[..., Column.STATUS].any():
        _warn_of_stop(report.reshape(-1, N_COLUMNS), batch, task.options)
    if task.n_summed:
        values = np.asarray(task.weight * np.add.reduce(values, tuple(range(-task.n_summed, 0))))
    return Outputs(layout.split(marginals, batch), values, report, np.frombuffer(faces))


def backward(
    layout: Layout, report: Numbers, faces: Numbers, vectors: Sequence[Numbers | None], threads: int
) -> list[Numbers]:
    """The product of the (symmetric) Jacobian of the marginals with one vector for each array."""
    batch, count = report.shape[:-1], report.size // N_COLUMNS
    inputs = layout.join(vectors, batch)
    outputs = layout.empty(batch, inputs)
    job = BackwardJob(count, faces, report, inputs, outputs)
    job.run(count, threads)
    if job.stopped:
        raise ConvergenceError("the linear system of the backward pass is too ill-conditioned to solve")
    return layout.split(outputs, batch)


def _warn_of_stop(report: Numbers, batch: Shape, options: Options) -> None:
    stopped = np.flatnonzero(report[:, Column.STATUS] == Status.stopped)
    iterations, gap = report[stopped[0], [Column.ITERATIONS, Column.GAP]]
    message = item_name(stopped[0], batch)
    message += "stopped at the time limit" if options.integral else f"stopped after {iterations:.0f} iterations"
    message += f" with a duality gap of {gap:.3g}" if options.temperature or options.integral else ""
    warnings.warn(f"{message} ({len(stopped)} of {len(report)} items are approximate)", ConvergenceWarning, 2)
