"""Sparsemax and the rest of the entmax family, whose regulariser is the Tsallis entropy."""

from __future__ import annotations

from typing import Any

from sparsemap._base.arrays import Array, as_scores
from sparsemap.mappings._numbers import finite_number, integer, is_number
from sparsemap.mappings._rows import Rows, in_working_precision


def split_alpha(rows: Rows, alpha: Any) -> tuple[float, Array]:
    """Alpha as a number and None, or as a number to be ignored and an array that is laid out like the rows."""
    if is_number(alpha):
        if finite_number(alpha, "alpha") < 1:
            raise ValueError(f"alpha must be at least 1, not {alpha}")
        return float(alpha), None
    alphas = rows.companion(in_working_precision(as_scores(alpha, "alpha")), "alpha")
    if alphas.shape[-1] != 1:
        raise ValueError(f"alpha must have length 1 along dim {rows.dim}, not {alphas.shape[-1]}")
    return 1.0, alphas


def sparsemax(x: Array, dim: int = -1, *, k: int | None = None, mask: Array = None) -> Array:
    """The distribution nearest to the scores: argmin of ``|p - x|^2`` over the simplex along `dim`.

    With `k`, the nearest that has at most k non-zeros; ties go to the first. `mask` is boolean, broadcasts to
    the scores and is true where they count. Masked and ``-inf`` scores get zero, even if they fill a row, and
    NaN or ``+inf`` makes its row NaN.
    """
    rows = Rows(x, dim, mask)
    if k is None:
        return rows.map("entmax", (2.0,))
    if integer(k, "k") < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    return rows.map("topk", (float(min(k, 2**31)),))


def entmax15(x: Array, dim: int = -1, *, mask: Array = None) -> Array:
    """`entmax` at alpha 1.5, halfway between softmax and sparsemax."""
    return Rows(x, dim, mask).map("entmax", (1.5,))


def entmax(x: Array, alpha: float | Array, dim: int = -1, *, mask: Array = None) -> Array:
    """Argmax of ``<x, p> - (sum(p ** alpha) - 1) / (alpha * (alpha - 1))`` over the simplex along `dim`.

    Alpha is at least 1, where this is softmax; 2 gives sparsemax, and more is sparser still. It is a number, or an
    array that broadcasts to the scores with length 1 along `dim`. The result is differentiable in it.
    """
    rows = Rows(x, dim, mask)
    alpha, alphas = split_alpha(rows, alpha)
    return rows.map("entmax", (alpha,), alphas)
