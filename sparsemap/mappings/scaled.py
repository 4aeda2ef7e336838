"""The sparsegen family: sparsemax of transformed scores."""

from __future__ import annotations

from collections.abc import Callable

from sparsemap._base.arrays import Array, as_scores, cast, is_tensor
from sparsemap._base.precision import widest_type
from sparsemap.mappings._numbers import finite_number
from sparsemap.mappings._rows import Rows


def temperature_of(lam: float) -> float:
    if finite_number(lam, "lam") >= 1:
        raise ValueError(f"lam must be below 1, not {lam}")
    return 1 - float(lam)


def hourglass_temperatures(rows: Rows, q: float) -> Array:
    """(|sum(x)| + K q) / (1 + K q) for each row, over its K visible scores."""
    if finite_number(q, "q") <= 0:
        raise ValueError(f"q must be positive, not {q}")
    visible = rows.visible()
    share = 1 / rows.count(visible)
    with rows.quietly():
        # A bonus and a fill may cancel, so the sum is in the widest type, and is kept from overflow by exact scaling.
        terms, widest = rows.zero_unless(visible, rows.scores), widest_type(rows.scores)
        shrink = 2.0**-32 if terms.dtype == widest else 1.0
        total = (terms if shrink == 1 else terms * shrink).sum(-1, dtype=widest)[..., None]
        mean = cast(total * share / shrink, terms.dtype)
        return ((abs(mean) + float(q)) / (share + float(q))).clip(max=rows.xp.finfo(mean.dtype).max)


def sparsegen_lin(x: Array, lam: float, dim: int = -1, *, mask: Array = None) -> Array:
    """Argmin of ``|p - x|^2 - lam * |p|^2`` over the simplex along `dim`, for `lam` < 1.

    This is sparsemax at temperature ``1 - lam``, so a larger `lam` is sparser.
    """
    return Rows(x, dim, mask).map("tempered", (temperature_of(lam),))


def sparsegen(
    x: Array, transform: Callable[[Array], Array], lam: float = 0.0, dim: int = -1, *, mask: Array = None
) -> Array:
    """`sparsegen_lin` of ``transform(x)``, which must have the shape of `x`.

    The transform sees zeros in place of masked and ``-inf`` scores, and they get zero whatever it makes of them.
    """
    if not callable(transform):
        raise ValueError(f"transform must be a function, not {transform!r}")
    rows = Rows(x, dim, mask)
    x, visible = as_scores(x, "scores"), rows.visible()
    visible = None if visible is None else rows.arrange(visible)
    given = x + 0 if visible is None else rows.zero_unless(visible, x)  # a copy, which the transform may change
    scores = as_scores(transform(given), "the transform's result")
    if is_tensor(scores) != is_tensor(x) or scores.shape != x.shape:
        raise ValueError(f"the transform must return a {type(x).__name__} of shape {rows.shape}")
    return cast(sparsegen_lin(scores, lam, dim, mask=visible), rows.dtype)


def sparsehourglass(x: Array, q: float = 1.0, dim: int = -1, *, mask: Array = None) -> Array:
    """Sparsemax of ``x * (1 + K q) / (|sum(x)| + K q)`` along `dim`, for K unmasked scores and `q` > 0.

    A large `q` tends to sparsemax, which ignores shifts of the scores. A small one ignores their scale instead.
    """
    rows = Rows(x, dim, mask)
    return rows.map("tempered", (1.0,), hourglass_temperatures(rows, q))
