"""Calls of the compiled kernels, on NumPy arrays whose rows lie along the last axis."""

from __future__ import annotations

import math

import numpy as np

from sparsemap._arrays import Numbers, item_name
from sparsemap._ext.bounded import DISORDERED, BoundedJob
from sparsemap._ext.entmax import EntmaxJob
from sparsemap._ext.entmax_backward import EntmaxBackwardJob
from sparsemap._ext.outputs import Memory
from sparsemap._ext.pooled import PooledJob
from sparsemap._threads import pool
from sparsemap.errors import InfeasibleError

POOLED = ("fusedmax", "oscarmax")
BOUNDED = ("constrained_softmax", "constrained_sparsemax")

# Smaller blocks come cheaply from the allocator. Larger ones are not kept, and NumPy asks for huge pages for them.
RECYCLED_BYTES = range(1 << 17, (1 << 24) + 1)


def _empty(like: Numbers, dtype: type | None = None) -> Numbers:
    kind = like.dtype if dtype is None else np.dtype(dtype)
    size = like.size * kind.itemsize
    return np.ndarray(like.shape, kind, Memory(size)) if size in RECYCLED_BYTES else np.empty(like.shape, kind)


def _aligned(array: Numbers) -> Numbers:
    return array if array.flags.aligned else array.copy()


def _one_per_row(rows: Numbers) -> Numbers:
    return np.zeros((*rows.shape[:-1], 1), rows.dtype)


def _checked_alphas(alphas: Numbers) -> Numbers:
    alphas = alphas.astype(np.float64)
    for extreme in (alphas.min(initial=1), alphas.max(initial=1)):
        if not 1 <= extreme < math.inf:
            raise ValueError(f"alpha must be finite and at least 1, not {extreme}")
    return alphas


def _raise_for_bounds(states: Numbers) -> None:
    firsts = states[..., :1].ravel()
    if firsts.min(initial=0) < 0:
        row = int(np.argmax(firsts < 0))
        item = item_name(row, states.shape[:-1])
        if firsts[row] == DISORDERED:
            raise ValueError(f"{item}the bounds must satisfy 0 <= lower <= upper")
        raise InfeasibleError(f"{item}over unmasked scores, lower must sum to at most 1 and upper to at least 1")


def forward(
    kind: str,
    number: float,
    scores: Numbers,
    mask: Numbers | None,
    first: Numbers | None,
    second: Numbers | None,
    threads: int,
) -> list[Numbers]:
    """The probabilities, and for some kinds one more array. The other arrays broadcast against the scores.

    ======== ============================ ============== ================================ =====================
    kind     number                       first          second                           also returns
    ======== ============================ ============== ================================ =====================
    entmax   alpha, unless in `first`     alpha, per row gold class per row, -1 to ignore with gold, the losses
    topk     k
    POOLED   penalty                                                                      each entry's group
    BOUNDED  by how much bounds may clash lower          upper                            each entry's state
    ======== ============================ ============== ================================ =====================
    """
    scores, p = _aligned(scores), _empty(scores)
    if kind == "entmax":
        alphas = None if first is None else _checked_alphas(first)
        if second is not None and second.max(initial=-1) >= scores.shape[-1]:
            raise ValueError(f"class targets must be at least 0 and below {scores.shape[-1]}, or ignore_index")
        losses = None if second is None else _one_per_row(scores)
        EntmaxJob(scores, mask, p, number, alphas, second, losses).run_rows(threads, pool)
        return [p] if losses is None else [p, losses]
    if kind == "topk":
        EntmaxJob(scores, mask, p, 2.0, k=int(number)).run_rows(threads, pool)
        return [p]
    if kind in POOLED:
        groups = _empty(scores, np.int32)
        PooledJob(scores, mask, p, groups, number, kind == "fusedmax").run_rows(threads, pool)
        return [p, groups]
    states = _empty(scores, np.int8)
    lower, upper = (None if bound is None else _aligned(bound) for bound in (first, second))
    BoundedJob(scores, mask, p, lower, upper, states, kind == "constrained_softmax", number).run_rows(threads, pool)
    _raise_for_bounds(states)
    return [p, states]


def multiply(
    alpha: float,
    for_alpha: bool,
    p: Numbers,
    vector: Numbers,
    alphas: Numbers | None,
    groups: Numbers | None,
    threads: int,
) -> list[Numbers]:
    """The vector times the Jacobian of entmax at p, averaged within any groups. Then, if asked, alpha's gradient."""
    product, alpha_grads = _empty(p), _one_per_row(p) if for_alpha else None
    alphas = None if alphas is None else alphas.astype(np.float64)
    vector = _aligned(vector.astype(p.dtype, copy=False))
    EntmaxBackwardJob(p, vector, product, alpha, alphas, alpha_grads, groups).run_rows(threads, pool)
    return [product] if alpha_grads is None else [product, alpha_grads]
