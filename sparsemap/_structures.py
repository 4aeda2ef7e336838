"""The best structures of a lone factor, straight from its oracle."""

from __future__ import annotations

import math
import numbers
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sparsemap._backends import dispatch
from sparsemap._base.arrays import (
    Array,
    Numbers,
    Shape,
    cast,
    detached,
    expand,
    is_tensor,
    library,
    like,
    take_along_rows,
)
from sparsemap._base.precision import widened, widest_type
from sparsemap._engine.layout import Halves
from sparsemap._engine.options import LINEAR
from sparsemap._engine.solve import Task
from sparsemap._ext.base.tolerances import MODERATE
from sparsemap._ext.driver.driver import ArgmaxJob, KBestJob
from sparsemap._ext.model.problem import Problem
from sparsemap.distribution import Distribution
from sparsemap.mappings import sparsemax

if TYPE_CHECKING:
    from sparsemap.factors.base import Factor

MAX_ENTRIES = 2**28  # in the result
HEADROOM = 2.0**-16  # keeps a sum of the lowest floats finite
HOPELESS = 1e20  # a structure this far behind, over the temperature, has no probability


def decode_best(factor: Factor, problem: Problem, inputs: Halves, batch: Shape, threads: int) -> list[Numbers] | None:
    labels, count = factor._labels, math.prod(batch)
    choices = np.empty(batch + (factor._given.shape if labels is None else labels.shape[:1]), np.int64)
    choices.fill(factor._no_choice)
    job = ArgmaxJob(problem, count, inputs, labels, choices)
    job.run(count, threads)
    for item in () if job.failed else sorted(job.out_of_range):
        found, row = _list_extreme(factor, problem, inputs, batch, item, 1), choices.reshape(count, -1)[item]
        if found is None:
            return None
        row.fill(factor._no_choice)
        ArgmaxJob(problem, 1, found[0], labels, row, item).run(1, 1)
    return None if job.failed else [choices]


def _list_extreme(
    factor: Factor, problem: Problem, inputs: Halves, batch: Shape, item: int, k: int
) -> list[Halves] | None:
    from sparsemap._engine.batch import list_structures  # its solvers are slow to import

    return list_structures(problem, factor._alone()[0].layout, inputs, batch, item, k)


def k_best(factor: Factor, k: int) -> tuple[Array, Array]:
    """Each structure's entries of the factor's `_labels`, with -1 for none, or its 0/1 parts; and its score."""
    choices, terms, missing = _list_terms(factor, k)
    xp = library(terms)
    with np.errstate(over="ignore"):  # several fills can sum to -inf, which marks a missing structure
        return choices, xp.where(missing, -math.inf, terms.sum(-1).clip(xp.finfo(terms.dtype).min))


def _model_array(factor: Factor) -> Array:
    """The scores whose library, device and precision the results take."""
    arrays = factor._alone()[1]
    return next(filter(is_tensor, arrays), arrays[0])


def _list_terms(factor: Factor, k: int) -> tuple[Array, Array, Array]:
    """The choices, the scores of each structure's parts, and whether it is missing."""
    if factor._valued or not factor._has_map:
        raise ValueError(
            f"the k best need a compiled MAP oracle with 0/1 vertices, which {type(factor).__name__} lacks"
        )
    if not isinstance(k, numbers.Integral) or k < 1:
        raise ValueError(f"k must be a whole number from 1 up, not {k!r}")
    (model, arrays), batch = factor._alone(), factor._batch
    task = Task(model, batch, LINEAR, (), partial(_decode_k_best, factor, k, model.layout.total))
    choices, positions, missing = dispatch.decode(task, arrays)
    # The scores are read from the caller's arrays, which makes them differentiable.
    model_array = widened(_model_array(factor))
    xp, pieces = library(model_array), []
    for array, shape in zip([*arrays, None], (*model.layout.shapes, (1,)), strict=True):
        array = like(model_array, np.zeros(()) if array is None else array)
        pieces.append(expand(array, batch + shape).reshape((*batch, math.prod(shape))))
    flat, chosen = xp.concatenate(pieces, axis=-1), positions.reshape((*batch, k * positions.shape[-1]))
    return choices, take_along_rows(flat, chosen).reshape(positions.shape), missing


def k_best_sparsemax(factor: Factor, k: int, temperature: float) -> Distribution:
    choices, given, missing = _list_terms(factor, k)
    count, xp = math.prod(factor._batch), library(given)
    scores = xp.where(missing, -math.inf, _behind_first(cast(given, widest_type(given)), temperature))
    probabilities = cast(sparsemax(scores), _model_array(factor).dtype).reshape(count, k)
    items, ranks = xp.where(probabilities > 0)
    choices = choices.reshape((count, *choices.shape[len(factor._batch) :]))
    return Distribution(factor, factor._batch, choices[items, ranks], probabilities[items, ranks], items)


def _behind_first(terms: Array, temperature: float) -> Array:
    """Each structure's score less the first one's, over the temperature.

    Huge terms are summed a few leading digits at a time, which is exact, so those that structures share cancel.
    """
    xp, rest = library(terms), terms * HEADROOM
    bits = 1 - round(math.log2(xp.finfo(terms.dtype).eps)) - (2 * terms.shape[-1]).bit_length()
    differences = 0 * detached(rest).sum(-1)
    while math.prod(rest.shape) and (size := float(abs(detached(rest)).max())) > MODERATE * temperature * HEADROOM:
        unit = 2.0 ** (math.frexp(size)[1] - bits)
        leading = xp.round(detached(rest) / unit) * unit
        totals, rest = leading.sum(-1), rest - leading
        differences = differences + (totals - totals[..., :1])
    return (differences + rest.sum(-1)).clip(-HOPELESS * temperature * HEADROOM) / (temperature * HEADROOM)


def _decode_k_best(
    factor: Factor, k: int, total: int, problem: Problem, inputs: Halves, batch: Shape, threads: int
) -> list[Numbers] | None:
    """The choices, the positions of each structure's scores, and whether it is missing."""
    count, labels = math.prod(batch), factor._labels
    width, shape = problem.widest(count), factor._given.shape if labels is None else labels.shape[:1]
    if count * k * max(width, math.prod(shape), 1) > MAX_ENTRIES:
        raise ValueError(f"k={k} asks for more than {MAX_ENTRIES} entries over the batch")
    choices, positions = np.empty((*batch, k, *shape), np.int64), np.empty((*batch, k, width), np.int64)
    missing = np.zeros((*batch, k), bool)
    choices.fill(0 if labels is None else -1)
    positions.fill(total)  # unused places read a zero that follows all scores
    missing[..., 1:] = True  # an item that is all padding has the empty structure
    job = KBestJob(problem, count, inputs, labels, choices, positions, missing)
    job.run(count, threads)
    for item in () if job.failed else sorted(job.out_of_range):
        found = _list_extreme(factor, problem, inputs, batch, item, k)
        if found is None:
            return None
        rows = [array.reshape(count, k, -1)[item] for array in (choices, positions, missing)]
        rows[0][:], rows[1][:], rows[2][:] = 0 if labels is None else -1, total, True
        for rank, scores in enumerate(found):
            KBestJob(problem, 1, scores, labels, rows[0][rank], rows[1][rank], rows[2][rank], item).run(1, 1)
    return None if job.failed else [choices, positions, missing]
