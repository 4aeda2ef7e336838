"""Soft ranks and soft sorting (Blondel, Teboul, Berthet and Djolonga, 2020), and soft top-k.

Each projects a vector on the hull of all permutations of another. For ranks and sorting that is an isotonic regression,
which joins neighbours in the order into pools. Their Jacobians average over each pool.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsemap._backends.rows import Call, Mapping, Result, Saved
from sparsemap._base.arrays import Array, Numbers, library
from sparsemap._ext.base.tolerances import RANK_TEMPERATURE_RANGE
from sparsemap._ext.mappings.kernels import (
    FREE,
    BoundedGradientJob,
    RankedGradientJob,
    SoftRankJob,
    SoftSortJob,
    SoftTopKJob,
)
from sparsemap.mappings._jacobians import centred_product, group_means, zero_where
from sparsemap.mappings._numbers import finite_number, integer
from sparsemap.mappings._rows import Rows


class Pools:
    """The record that the kernels leave, as described in ranks.pxi, for derivatives in torch operations."""

    def __init__(self, saved: Saved) -> None:
        record, torch = saved.state.long(), library(saved.state)
        self.hidden = record < 0
        self.members = torch.where(self.hidden, torch.arange(record.shape[-1], device=record.device), record // 2)
        self.groups = (zero_where(self.hidden, record % 2).cumsum(-1) - 1).clamp(min=0)
        self.weights = zero_where(self.hidden, torch.ones_like(saved.output)) + 0 * saved.output  # This keeps NaN.

    def sort(self, vector: Array) -> Array:
        return zero_where(self.hidden, vector).gather(-1, self.members)

    def unsort(self, vector: Array) -> Array:
        return library(vector).zeros_like(vector).scatter(-1, self.members, vector)

    def average(self, vector: Array) -> Array:
        return group_means(self.weights, self.groups, zero_where(self.hidden, vector))


class SoftRank(Mapping):
    """The setting is the temperature. The results are the ranks and the record of their pools."""

    results = Result("score"), Result("score", "int32", constant=True)

    def forward(self, call: Call, results: Sequence[Numbers], threads: int) -> None:
        SoftRankJob(call.scores, call.mask, results[0], results[1], call.settings[0]).run_rows(threads)

    def backward(self, saved: Saved, grad: Numbers, gradients: Sequence[Any], threads: int) -> None:
        record = np.ascontiguousarray(saved.state)
        RankedGradientJob(saved.output, gradients[0], grad, record, _slope(saved)).run_rows(threads)

    def vjp(self, saved: Saved, grads: Sequence[Array], wanted: Sequence[bool]) -> Sequence[Array]:
        pools = Pools(saved)
        vector = pools.sort(grads[0])
        return pools.unsort(vector - pools.average(vector)) * _slope(saved), None, None

    def jvp(self, saved: Saved, scores: Array, first: Array, second: Array) -> Sequence[Array]:
        return self.vjp(saved, (scores,), ())[0], None  # The Jacobian is symmetric.


class SoftSort(Mapping):
    """The setting is the temperature. The results are the sorted scores and the record of their pools."""

    results = SoftRank.results

    def forward(self, call: Call, results: Sequence[Numbers], threads: int) -> None:
        SoftSortJob(call.scores, call.mask, results[0], results[1], call.settings[0]).run_rows(threads)

    def backward(self, saved: Saved, grad: Numbers, gradients: Sequence[Any], threads: int) -> None:
        RankedGradientJob(saved.output, gradients[0], grad, np.ascontiguousarray(saved.state), None).run_rows(threads)

    def vjp(self, saved: Saved, grads: Sequence[Array], wanted: Sequence[bool]) -> Sequence[Array]:
        pools = Pools(saved)
        return pools.unsort(pools.average(grads[0])), None, None

    def jvp(self, saved: Saved, scores: Array, first: Array, second: Array) -> Sequence[Array]:
        pools = Pools(saved)
        return pools.average(pools.sort(scores)), None


class SoftTopK(Mapping):
    """The settings are the temperature and k. The results are the selection, and states that are FREE at fractions."""

    results = Result("score"), Result("score", "int8", constant=True)

    def forward(self, call: Call, results: Sequence[Numbers], threads: int) -> None:
        temperature, k = call.settings
        SoftTopKJob(call.scores, call.mask, results[0], results[1], temperature, int(k)).run_rows(threads)

    def backward(self, saved: Saved, grad: Numbers, gradients: Sequence[Any], threads: int) -> None:
        gradient, states = gradients[0], np.ascontiguousarray(saved.state)
        BoundedGradientJob(saved.output, gradient, grad, states, None, None, False).run_rows(threads)
        if _slope(saved) != 1:
            with np.errstate(invalid="ignore", over="ignore"):
                gradient *= _slope(saved)

    def vjp(self, saved: Saved, grads: Sequence[Array], wanted: Sequence[bool]) -> Sequence[Array]:
        weights = (saved.state == FREE) + 0 * saved.output  # The second term keeps NaN.
        return centred_product(weights, grads[0]) * _slope(saved), None, None

    def jvp(self, saved: Saved, scores: Array, first: Array, second: Array) -> Sequence[Array]:
        return self.vjp(saved, (scores,), ())[0], None

    def on_device(self, call: Call) -> Sequence[Array]:
        from sparsemap.mappings._device import masked_scores, soft_top_k

        temperature, k = call.settings
        p = soft_top_k(masked_scores(call), int(k), temperature)
        return p, ((p > 0) & (p < 1)).char() * int(FREE)


SOFT_RANK, SOFT_SORT, SOFT_TOP_K = SoftRank("soft_rank"), SoftSort("soft_sort"), SoftTopK("soft_topk")


def _slope(saved: Saved) -> float:
    """Hard ranks and selections have no gradient."""
    return 1 / saved.settings[0] if saved.settings[0] else 0.0


def _checked(temperature: float) -> float:
    value, limit = finite_number(temperature, "temperature"), RANK_TEMPERATURE_RANGE
    if value != 0 and not 1 / limit <= value <= limit:
        raise ValueError(f"temperature must be 0, or from {1 / limit:g} to {limit:g}, not {temperature}")
    return abs(value)


def soft_rank(x: Array, temperature: float = 1.0, dim: int = -1, *, mask: Array = None) -> Array:
    """Differentiable ranks, from 1 for the lowest score to `n` for the highest.

    Ordinary ranks change in steps, so their gradient is zero. Soft ranks are the weighted average of rankings that is
    nearest to `x / temperature`. Close scores get ranks that are drawn together, and these have a useful gradient. If
    all scores of a row are at least `temperature` apart, the result is their ordinary ranks. For descending order, use
    `soft_rank(-x)`.

    Choose the temperature by the gaps between scores. For `n` scores with a standard deviation of 1, the ranks follow
    the order closely at about `1 / n` and below. At temperature 1, the ranks of such a long row are only the scores
    plus a constant. To learn a temperature, divide the scores by it.

    The result has the dtype of the scores. float16 holds whole numbers only up to 2,048, and bfloat16 up to 256.

    This is the soft rank of Blondel, Teboul, Berthet and Djolonga (2020), with the quadratic penalty. It matches
    torchsort, whose `regularization_strength` is the temperature. To combine ranks with other constraints, use the
    factor `Ranking`.

    Args:
        x: Scores, as an array or a tensor of any shape.
        temperature: A number from 1e-30 to 1e30, or 0. Higher is smoother. Zero gives the ordinary ranks, in which ties
            share their mean rank, and a gradient of zero.
        dim: The axis along which to rank.
        mask: Booleans that broadcast to `x`, True where a score counts. Masked and `-inf` scores get 0, and the others
            are ranked without them.

    Returns:
        Ranks with the shape and dtype of `x`.

    Examples:
        >>> import sparsemap as sm
        >>> sm.soft_rank([0.5, 3.0, 0.0]).tolist()
        [1.75, 3.0, 1.25]
        >>> sm.soft_rank([0.5, 3.0, 0.0], temperature=0).tolist()
        [2.0, 3.0, 1.0]
        >>> sm.soft_rank([0.5, 3.0, 0.0], mask=[True, True, False]).tolist()
        [1.0, 2.0, 0.0]
    """
    return Rows(x, dim, mask).map(SOFT_RANK, (_checked(temperature),))


def soft_sort(x: Array, temperature: float = 1.0, dim: int = -1, *, mask: Array = None) -> Array:
    """Sort the scores in ascending order, and smooth the large steps between them.

    The result has the same sum as the scores, and no step in it exceeds `1 / temperature`. If the sorted scores have no
    larger step, they are returned as they are. For descending order, use `-soft_sort(-x)`.

    Wide gaps are averaged over, so a very low score such as `-1e9` pulls its whole row down. Use a mask instead.

    This is the soft sort of Blondel, Teboul, Berthet and Djolonga (2020), with the quadratic penalty: the weighted
    average of permutations of `x` that is nearest to `(1, ..., n) / temperature`. It matches torchsort, whose
    `regularization_strength` is the temperature.

    Args:
        x: Scores, as an array or a tensor of any shape.
        temperature: A number from 1e-30 to 1e30, or 0. Higher is smoother. Zero gives the ordinary sort and its
            gradient.
        dim: The axis along which to sort.
        mask: Booleans that broadcast to `x`, True where a score counts. The positions of masked and `-inf` scores get
            0, and the other scores are sorted into the other positions. So padding at the end of a row stays there.

    Returns:
        The smoothed, sorted scores, with the shape and dtype of `x`.

    Examples:
        >>> import sparsemap as sm
        >>> sm.soft_sort([0.5, 3.0, 0.25], temperature=0).tolist()
        [0.25, 0.5, 3.0]
        >>> sm.soft_sort([0.5, 3.0, 0.25], temperature=0.5).tolist()  # No step may exceed 2.
        [0.25, 0.75, 2.75]
    """
    return Rows(x, dim, mask).map(SOFT_SORT, (_checked(temperature),))


def soft_topk(x: Array, k: int, temperature: float = 1.0, dim: int = -1, *, mask: Array = None) -> Array:
    """A differentiable choice of the `k` highest scores, as weights from 0 to 1 that sum to `k`.

    Of all such weights, the result is the nearest to `x / temperature`. It is all zeros and ones when the k-th best
    score leads the next by at least `temperature`. In a row with at most `k` unmasked scores, each of them gets 1.

    To learn a temperature, divide the scores by it. To combine the choice with other constraints, use the factor
    `Budget`.

    Args:
        x: Scores, as an array or a tensor of any shape.
        k: How many scores to choose in each row, as an integer from 0 up.
        temperature: A number from 1e-30 to 1e30, or 0. Higher is smoother. Zero gives the ordinary choice, in which
            tied scores share what is left of `k`, and a gradient of zero.
        dim: The axis along which to choose.
        mask: Booleans that broadcast to `x`, True where a score counts. Masked and `-inf` scores get 0.

    Returns:
        Weights with the shape and dtype of `x`.

    Examples:
        >>> import sparsemap as sm
        >>> sm.soft_topk([0.5, 3.0, 0.0, -2.0], k=2).tolist()
        [0.75, 1.0, 0.25, 0.0]
        >>> sm.soft_topk([0.5, 3.0, 0.0, -2.0], k=2, temperature=0.5).tolist()
        [1.0, 1.0, 0.0, 0.0]
    """
    if integer(k, "k") < 0:
        raise ValueError(f"k must be at least 0, not {k}")
    return Rows(x, dim, mask).map(SOFT_TOP_K, (_checked(temperature), float(min(k, 2**31))))
