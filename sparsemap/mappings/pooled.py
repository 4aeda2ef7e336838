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
    """Argmin of ``|p - x|^2 / 2 + penalty * sum(|p[i + 1] - p[i]|)`` over the simplex along `dim`.

    Runs of neighbours share a probability. Masked and ``-inf`` scores are cut out of the row, so the entries on
    either side of them are neighbours.
    """
    return _pooled(FUSEDMAX, Rows(x, dim, mask), penalty)


def oscarmax(x: Array, penalty: float, dim: int = -1, *, mask: Array = None) -> Array:
    """Argmin of ``|p - x|^2 / 2 + penalty * sum(max(p[i], p[j]) for i < j)`` over the simplex along `dim`.

    Entries with similar scores share a probability, wherever they are in the row.
    """
    return _pooled(OSCARMAX, Rows(x, dim, mask), penalty)
