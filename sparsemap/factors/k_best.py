"""The scores of a lone factor's k best structures, and sparsemax over them, in the caller's library."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from functools import partial

import numpy as np

from sparsemap._backends import dispatch
from sparsemap._base.arrays import Array, Shape, cast, detached, expand, is_tensor, library, like, take_along_rows
from sparsemap._base.precision import widened, widest_type
from sparsemap._engine.model import Model
from sparsemap._engine.options import LINEAR
from sparsemap._engine.solve import Task
from sparsemap._engine.structures import decode_k_best
from sparsemap._ext.base.tolerances import HEADROOM, HOPELESS, MODERATE
from sparsemap.distribution import Distribution
from sparsemap.mappings import sparsemax


def k_best(model: Model, batch: Shape, arrays: Sequence[Array], k: int) -> tuple[Array, Array]:
    """Each structure's choices, with -1 for a row that has none, and its score."""
    choices, terms, missing = _list_terms(model, batch, arrays, k)
    xp = library(terms)
    with np.errstate(over="ignore"):  # Very low scores can sum to -inf, which would mark a missing structure.
        return choices, xp.where(missing, -math.inf, terms.sum(-1).clip(xp.finfo(terms.dtype).min))


def _leading(arrays: Sequence[Array]) -> Array:
    """The scores whose library, device and precision the results take."""
    return next(filter(is_tensor, arrays), arrays[0])


def _list_terms(model: Model, batch: Shape, arrays: Sequence[Array], k: int) -> tuple[Array, Array, Array]:
    """The choices, the scores of each structure's parts, and whether it is missing."""
    (factor,) = model.factors
    if factor.form.valued or not factor.has_map:
        raise ValueError(f"the k best need parts that are 0 or 1 and a compiled oracle, which {factor.name} lacks")
    if not isinstance(k, numbers.Integral) or k < 1:
        raise ValueError(f"k must be a whole number from 1 up, not {k!r}")
    task = Task(model, batch, LINEAR, decoder=partial(decode_k_best, k))
    choices, positions, missing = dispatch.decode(task, arrays)
    # The scores are read from the caller's arrays, which makes them differentiable.
    leading = widened(_leading(arrays))
    xp, pieces = library(leading), []
    for array, shape in zip([*arrays, None], (*model.layout.shapes, (1,)), strict=True):
        array = like(leading, np.zeros(()) if array is None else array)
        pieces.append(expand(array, batch + shape).reshape((*batch, math.prod(shape))))
    flat, chosen = xp.concatenate(pieces, axis=-1), positions.reshape((*batch, k * positions.shape[-1]))
    return choices, take_along_rows(flat, chosen).reshape(positions.shape), missing


def k_best_sparsemax(model: Model, batch: Shape, arrays: Sequence[Array], k: int, temperature: float) -> Distribution:
    choices, given, missing = _list_terms(model, batch, arrays, k)
    count, xp = math.prod(batch), library(given)
    scores = xp.where(missing, -math.inf, _behind_first(cast(given, widest_type(given)), temperature))
    probabilities = cast(sparsemax(scores), _leading(arrays).dtype).reshape(count, k)
    items, ranks = xp.where(probabilities > 0)
    choices = choices.reshape((count, *choices.shape[len(batch) :]))
    return Distribution(model.factors[0], batch, choices[items, ranks], probabilities[items, ranks], items)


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
