"""The sparsegen family: sparsemax of transformed scores."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from sparsemap._arrays import Array, as_scores, is_tensor
from sparsemap.mappings._rows import Rows, cast, detached, finite_number


def quietly(rows: Rows) -> AbstractContextManager[Any]:
    """NumPy would warn of the NaN and overflow that rows are allowed to hold."""
    return np.errstate(invalid="ignore", over="ignore") if rows.xp is np else nullcontext()


def temperature_of(lam: float) -> float:
    if finite_number(lam, "lam") >= 1:
        raise ValueError(f"lam must be below 1, not {lam}")
    return 1 - float(lam)


def hourglass_temperature(rows: Rows, visible: Array, q: float) -> Array:
    """(|sum(x)| + K q) / (1 + K q) for each row, over its K visible scores."""
    if finite_number(q, "q") <= 0:
        raise ValueError(f"q must be positive, not {q}")
    total = rows.xp.where(visible, rows.scores, 0).sum(-1)[..., None]
    anchor = cast(visible.sum(-1)[..., None].clip(min=1), total.dtype) * float(q)
    return (abs(total) + anchor) / (1 + anchor)


def below_top(rows: Rows) -> Array:
    """The masked scores less their row's best, so that scaling them keeps the digits of their differences."""
    scores = rows.masked()
    if not scores.shape[-1]:
        return scores
    top = rows.xp.amax(detached(scores), -1)[..., None]
    return scores - rows.xp.where(top == -math.inf, 0, top)


def sparsegen_lin(x: Array, lam: float, dim: int = -1, *, mask: Array = None) -> Array:
    """Argmin of ``|p - x|^2 - lam * |p|^2`` over the simplex along `dim`, for `lam` < 1.

    This is sparsemax at temperature ``1 - lam``, so a larger `lam` is sparser.
    """
    rows, temperature = Rows(x, dim, mask), temperature_of(lam)
    with quietly(rows):
        rows.scores, rows.mask = below_top(rows) / temperature, None
    return rows.map("entmax", 2.0)


def sparsegen(
    x: Array, transform: Callable[[Array], Array], lam: float = 0.0, dim: int = -1, *, mask: Array = None
) -> Array:
    """`sparsegen_lin` of ``transform(x)``, which must have the shape of `x`.

    The transform sees zeros in place of masked and ``-inf`` scores, and they get zero whatever it makes of them.
    """
    if not callable(transform):
        raise ValueError(f"transform must be a function, not {transform!r}")
    rows = Rows(x, dim, mask)
    visible = rows.arrange(rows.visible())
    x = as_scores(x, "scores")
    scores = as_scores(transform(rows.xp.where(visible, x, 0)), "the transform's result")
    if is_tensor(scores) != is_tensor(x) or scores.shape != x.shape:
        raise ValueError(f"the transform must return a {type(x).__name__} of shape {rows.shape}")
    return cast(sparsegen_lin(scores, lam, dim, mask=visible), rows.dtype)


def sparsehourglass(x: Array, q: float = 1.0, dim: int = -1, *, mask: Array = None) -> Array:
    """Sparsemax of ``x * (1 + K q) / (|sum(x)| + K q)`` along `dim`, for K unmasked scores and `q` > 0.

    A large `q` tends to sparsemax, which ignores shifts of the scores. A small one ignores their scale instead.
    """
    rows = Rows(x, dim, mask)
    visible = rows.visible()
    with quietly(rows):
        scores = rows.xp.where(visible, below_top(rows), 0) / hourglass_temperature(rows, visible, q)
    rows.scores, rows.mask = scores, visible
    return rows.map("entmax", 2.0)
