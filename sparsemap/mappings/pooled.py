"""Sparsemax with penalties that give groups of entries the same probability (Niculae and Blondel, 2017).

Each mapping is sparsemax of its penalty's proximal point: total-variation denoising for fusedmax, and isotonic
regression of the sorted scores for oscarmax. That step pools entries into groups, and its Jacobian averages over each.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sparsemap._backends.rows import Call, Mapping, Result, Saved
from sparsemap._base.arrays import Array, Numbers
from sparsemap._ext.mappings.kernels import EntmaxBackwardJob, PooledJob
from sparsemap.mappings._jacobians import centred_product, group_means, support_of
from sparsemap.mappings._numbers import finite_number
from sparsemap.mappings._rows import Rows
from sparsemap.mappings.tsallis import ENTMAX


class PooledSparsemax(Mapping):
    """The setting is the penalty. The results are the probabilities and each entry's group."""

    results = Result("score"), Result("score", "int32", constant=True)

    def __init__(self, name: str, *, neighbours: bool) -> None:
        super().__init__(name)
        self.neighbours = neighbours

    def forward(self, call: Call, results: Sequence[Numbers], threads: int) -> None:
        p, groups = results
        PooledJob(call.scores, call.mask, p, groups, call.settings[0], self.neighbours).run_rows(threads)

    def backward(self, saved: Saved, grad: Numbers, gradients: Sequence[Any], threads: int) -> None:
        EntmaxBackwardJob(saved.output, grad, gradients[0], False, 2.0, None, saved.state).run_rows(threads)

    def vjp(self, saved: Saved, grads: Sequence[Array], wanted: Sequence[bool]) -> Sequence[Array]:
        return _product(saved, grads[0]), None, None

    def jvp(self, saved: Saved, scores: Array, first: Array, second: Array) -> Sequence[Array]:
        return _product(saved, scores), None


FUSEDMAX, OSCARMAX = PooledSparsemax("fusedmax", neighbours=True), PooledSparsemax("oscarmax", neighbours=False)


def _product(saved: Saved, vector: Array) -> Array:
    """The product with the Jacobian, which is symmetric."""
    support = support_of(saved.output)
    return group_means(support, saved.state.long(), centred_product(support, vector))


def _pooled(mapping: PooledSparsemax, rows: Rows, penalty: float) -> Array:
    if finite_number(penalty, "penalty") < 0:
        raise ValueError(f"penalty must be at least 0, not {penalty}")
    # Without a penalty, tied scores must not be pooled, since that would average their gradients.
    return rows.map(mapping, (float(penalty),)) if penalty > 0 else rows.map(ENTMAX, (2.0,))


def fusedmax(x: Array, penalty: float, dim: int = -1, *, mask: Array = None) -> Array:
    """Sparsemax in which runs of neighbouring positions share one probability.

    Use it for attention that should pick whole stretches of a sequence. The result is the distribution `p` that
    minimises `sum((p - x) ** 2) / 2 + penalty * sum(abs(p[1:] - p[:-1]))`. From Niculae and Blondel (2017).

    Masked and `-inf` scores are cut out of the row, so the positions on either side of them become neighbours.

    Args:
        x: Scores, as an array or a tensor of any shape.
        penalty: The cost of differences between neighbours, from 0 up. Zero gives sparsemax, and more gives longer
            runs.
        dim: The axis along which the result sums to 1.
        mask: Booleans that broadcast to `x`, True where a score counts. Masked and `-inf` scores get 0.

    Returns:
        Probabilities with the shape and dtype of `x`.

    Examples:
        >>> import sparsemap as sm
        >>> sm.fusedmax([1.0, 0.9, -1.0], penalty=0).round(2).tolist()
        [0.55, 0.45, 0.0]
        >>> sm.fusedmax([1.0, 0.9, -1.0], penalty=0.2).round(2).tolist()
        [0.5, 0.5, 0.0]
    """
    return _pooled(FUSEDMAX, Rows(x, dim, mask), penalty)


def oscarmax(x: Array, penalty: float, dim: int = -1, *, mask: Array = None) -> Array:
    """Sparsemax in which similar scores share one probability, wherever they are in the row.

    The result is the distribution `p` that minimises `sum((p - x) ** 2) / 2`, plus `penalty` times the sum of
    `max(p[i], p[j])` over all pairs `i < j`. From Niculae and Blondel (2017).

    Args:
        x: Scores, as an array or a tensor of any shape.
        penalty: A number from 0 up. Zero gives sparsemax, and more gives larger groups.
        dim: The axis along which the result sums to 1.
        mask: Booleans that broadcast to `x`, True where a score counts. Masked and `-inf` scores get 0.

    Returns:
        Probabilities with the shape and dtype of `x`.

    Examples:
        >>> import sparsemap as sm
        >>> sm.oscarmax([1.0, -1.0, 0.9], penalty=0.2).round(2).tolist()
        [0.5, 0.0, 0.5]
    """
    return _pooled(OSCARMAX, Rows(x, dim, mask), penalty)
