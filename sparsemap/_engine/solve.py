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
from sparsemap._base.precision import rounding_of
from sparsemap._engine.batch import N_COLUMNS, Batch, Clamp
from sparsemap._engine.gold import Annotation, Piece, Role
from sparsemap._engine.layout import Halves, Layout
from sparsemap._engine.loss import find_losses
from sparsemap._engine.model import Model
from sparsemap._engine.options import Options
from sparsemap._engine.parameters import ParameterLayout
from sparsemap._engine.settings import Setting
from sparsemap._ext.driver.driver import BackwardJob, Column, SlopesJob, Status
from sparsemap._ext.model.problem import Problem
from sparsemap.errors import ConvergenceError, ConvergenceWarning

# A decoder goes straight to the oracle. Its last argument is the number of threads, and it returns None if it fails.
Decoder = Callable[[Model, Problem, Halves, Shape, int], list[Numbers] | None]
# A reader answers a question about the task's gold.
Reader = Callable[[Batch, Halves, Sequence[Piece]], list[Numbers]]


@dataclass(frozen=True, slots=True)
class Task:
    """What to compute: what a decoder or a reader gives, or else a loss if there is gold, or else marginals.

    It is no tuple, because torch.func would look inside one and unwrap the settings.
    """

    model: Model
    batch: Shape
    options: Options
    gold: Sequence[Piece] = ()
    decoder: Decoder | None = None
    n_summed: int = 0  # The values are summed over this many of the last batch axes.
    weight: float = 1.0  # That sum is multiplied by this.
    clamp: Clamp | None = None  # None if the best point is a structure, so that exact MAP needs no search.
    reader: Reader | None = None

    @property
    def settings(self) -> list[Setting]:
        """The inputs that are not scores, in the order in which `forward` and `decode` take their values."""
        return self.model.settings + [piece.setting for piece in self.gold]


class Outputs(NamedTuple):
    """What a solve returns. A backend hands on the same record, with the arrays in the caller's library."""

    # One array for each array of scores or extra scores, and then any slopes. With gold, gold is subtracted.
    marginals: Sequence[Array]
    value: Array  # The objective value of each item, or with gold its loss.
    report: Array  # One row for each item, with the columns that `Column` names.
    faces: Array  # The faces of all items' optima, packed into one float64 vector. `backward` needs them.


def decode(task: Task, arrays: Sequence[Any], threads: int) -> list[Numbers]:
    """The arrays that the task's decoder or reader gives. The arguments are those of `forward`."""
    batch, inputs = _prepare(task, arrays, threads)
    if task.reader is not None:
        return task.reader(batch, inputs, _pieces(task, arrays))
    assert task.decoder is not None
    decoded = task.decoder(task.model, batch.problem, inputs, task.batch, threads)
    if decoded is None:
        forward(task, arrays, threads)  # This fails in the same way, and says why.
        raise ConvergenceError("the MAP oracle found no structure")
    return decoded


def _prepare(task: Task, arrays: Sequence[Any], threads: int) -> tuple[Batch, Halves]:
    layout = task.model.layout
    check_room(math.prod(task.batch), layout.total)
    batch = Batch(task.model, task.batch, arrays[len(layout.shapes) :], task.options.method, threads)
    for piece in task.gold:
        if piece.form.valued and piece.role is Role.GOLD:
            batch.problem.gold_rounding = max(batch.problem.gold_rounding, rounding_of(piece.array))
    return batch, layout.join(arrays, task.batch)


def _pieces(task: Task, arrays: Sequence[Any]) -> list[Piece]:
    """The task's gold, with the values that the backend has read."""
    pieces = []
    for index, (_, form, slices, literals, role) in enumerate(task.gold, -len(task.gold)):
        pieces.append(Piece(arrays[index], form, slices, literals, role))
    return pieces


def forward(task: Task, arrays: Sequence[Any], threads: int) -> Outputs:
    """`arrays` are the scores and the extra scores, expanded to the batch or None, and then the task's settings."""
    (batch, inputs), options = _prepare(task, arrays, threads), task.options
    if task.gold:
        results = find_losses(Annotation(batch, _pieces(task, arrays)), inputs, options)
    elif options.integral and task.clamp is not None:
        results = batch.search(inputs, options, task.clamp, time.monotonic() + (options.time_limit or math.inf))
    else:
        results = batch.solve(inputs, options)
    marginals, values, report, faces, culprits = results
    if culprits:
        batch.check(inputs, results)
    if (options.max_iter is not None or options.time_limit) and report[..., Column.STATUS].any():
        _warn_of_stop(batch.rows(report), task.batch, options)
    if task.n_summed:
        values = np.asarray(task.weight * np.add.reduce(values, tuple(range(-task.n_summed, 0))))
    outputs, packed = task.model.layout.split(marginals, task.batch), np.frombuffer(faces)
    if task.model.parameters is not None:
        outputs += _slopes(task.model.parameters, report, packed, threads)
    return Outputs(outputs, values, report, packed)


def _reports(report: Numbers) -> list[Numbers]:
    """One for each solve, whose first column says where each face starts. `find_losses` can subtract a second."""
    return [report, report[..., N_COLUMNS:].copy()] if report.shape[-1] > N_COLUMNS else [report]


def _slopes(layout: ParameterLayout, report: Numbers, faces: Numbers, threads: int) -> list[Numbers]:
    slopes, count = np.zeros((layout.solves, *report.shape[:-1], layout.size)), math.prod(report.shape[:-1])
    for own, starts in zip(slopes, _reports(report), strict=False):
        SlopesJob(count, faces, starts, own).run(count, threads)
    slopes[1:] *= -1
    return [array.copy() for own in slopes for array in layout.split(own)]


def backward(
    layout: Layout | ParameterLayout, report: Numbers, faces: Numbers, vectors: Sequence[Numbers | None], threads: int
) -> list[Numbers]:
    """The product of the (symmetric) Jacobian of the marginals and any slopes with one vector for each array."""
    if isinstance(layout, ParameterLayout):
        return _backward_with_slopes(layout, report, faces, vectors, threads)
    inputs, batch = layout.join(vectors, report.shape[:-1]), report.shape[:-1]
    products = [_multiply(layout, starts, faces, inputs, threads) for starts in _reports(report)]
    return layout.split(_difference(products), batch)


def _backward_with_slopes(
    layout: ParameterLayout, report: Numbers, faces: Numbers, vectors: Sequence[Numbers | None], threads: int
) -> list[Numbers]:
    base, batch = layout.base, report.shape[:-1]
    scores, extra = base.join(vectors, batch)
    if scores is None:  # The products take their precision from this.
        scores = np.zeros(batch + base.joined_shape)
    slopes, products = np.zeros((layout.solves, *batch, layout.size)), []
    for solve, starts in enumerate(_reports(report)):
        changes = layout.join(vectors, solve, batch)
        products.append(_multiply(base, starts, faces, (scores, extra), threads, changes, slopes[solve]))
    slopes[1:] *= -1
    return base.split(_difference(products), batch) + [array.copy() for own in slopes for array in layout.split(own)]


def _difference(products: Sequence[Halves]) -> Halves:
    for others in products[1:]:
        for output, other in zip(products[0], others, strict=True):
            if output is not None and other is not None:
                output -= other
    return products[0]


def _multiply(
    layout: Layout,
    report: Numbers,
    faces: Numbers,
    inputs: Halves,
    threads: int,
    changes: Numbers | None = None,
    slopes: Numbers | None = None,
) -> Halves:
    outputs, count = layout.empty(report.shape[:-1], inputs), report.size // report.shape[-1]
    job = BackwardJob(count, faces, report, inputs, outputs, changes, slopes)
    job.run(count, threads)
    if job.stopped:
        raise ConvergenceError("the linear system of the backward pass is too ill-conditioned to solve")
    return outputs


def _warn_of_stop(report: Numbers, batch: Shape, options: Options) -> None:
    stopped = np.flatnonzero(report[:, Column.STATUS] == Status.stopped)
    iterations, gap = report[stopped[0], [Column.ITERATIONS, Column.GAP]]
    message = item_name(stopped[0], batch)
    message += "stopped at the time limit" if options.integral else f"stopped after {iterations:.0f} iterations"
    message += f" with a duality gap of {gap:.3g}" if options.temperature or options.integral else ""
    warnings.warn(f"{message} ({len(stopped)} of {len(report)} items are approximate)", ConvergenceWarning, 2)
