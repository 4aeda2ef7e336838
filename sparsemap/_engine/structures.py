"""The best structures of a lone factor, straight from its oracle. Both functions are decoders for a `Task`."""

from __future__ import annotations

import math

import numpy as np

from sparsemap._base.arrays import Numbers, Shape
from sparsemap._engine.layout import Halves
from sparsemap._engine.model import Model
from sparsemap._ext.driver.driver import ArgmaxJob, KBestJob
from sparsemap._ext.model.problem import Problem

MAX_ENTRIES = 2**28  # The k best of a batch hold at most this many numbers.


def decode_best(model: Model, problem: Problem, inputs: Halves, batch: Shape, threads: int) -> list[Numbers] | None:
    """The choices of each item's best structure."""
    (factor,), count = model.factors, math.prod(batch)
    labels = factor.form.labels()
    choices = np.empty(batch + factor.choice_shape(labels), np.int64)
    choices.fill(factor.form.blank)
    job = ArgmaxJob(problem, count, inputs, labels, choices)
    job.run(count, threads)
    if job.failed:
        return None
    for item in sorted(job.out_of_range):
        found, row = _list_extreme(model, problem, inputs, batch, item, 1), choices.reshape(count, -1)[item]
        if not found:
            return None
        row.fill(factor.form.blank)
        ArgmaxJob(problem, 1, found[0], labels, row, item).run(1, 1)
    return [choices]


def decode_k_best(
    k: int, model: Model, problem: Problem, inputs: Halves, batch: Shape, threads: int
) -> list[Numbers] | None:
    """For each of an item's k best structures: its choices, the positions of its scores, and whether it is missing."""
    (factor,), count = model.factors, math.prod(batch)
    labels = factor.form.labels()
    width, shape = problem.widest(count), factor.choice_shape(labels)
    if count * k * max(width, math.prod(shape), 1) > MAX_ENTRIES:
        raise ValueError(f"k={k} asks for more than {MAX_ENTRIES} entries over the batch")
    # An unused place points past all scores, where the caller puts a zero.
    blank, unused = 0 if labels is None else -1, model.layout.total
    choices, positions = np.full((*batch, k, *shape), blank, np.int64), np.full((*batch, k, width), unused, np.int64)
    missing = np.zeros((*batch, k), bool)
    missing[..., 1:] = True  # An item that is all padding has one structure, the empty one.
    job = KBestJob(problem, count, inputs, labels, choices, positions, missing)
    job.run(count, threads)
    if job.failed:
        return None
    for item in sorted(job.out_of_range):
        found = _list_extreme(model, problem, inputs, batch, item, k)
        if not found:
            return None
        rows = [array.reshape(count, k, -1)[item] for array in (choices, positions, missing)]
        rows[0][:], rows[1][:], rows[2][:] = blank, unused, True
        for rank, scores in enumerate(found):
            KBestJob(problem, 1, scores, labels, rows[0][rank], rows[1][rank], rows[2][rank], item).run(1, 1)
    return [choices, positions, missing]


def _list_extreme(model: Model, problem: Problem, inputs: Halves, batch: Shape, item: int, k: int) -> list[Halves]:
    from sparsemap._engine.unfinished import list_structures  # It imports SciPy.

    return list_structures(problem, model.layout, inputs, batch, item, k)
