"""The sparsegen family of Laha et al. (2018): sparsemax of scores that are transformed, or divided by a temperature."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sparsemap._backends.rows import Call, Mapping, Saved
from sparsemap._base.arrays import Array, Numbers, as_scores, cast, is_tensor
from sparsemap._base.precision import widest_type
from sparsemap._ext.base.tolerances import HOURGLASS_SCALE
from sparsemap._ext.mappings.kernels import EntmaxBackwardJob, TemperedJob
from sparsemap.mappings._jacobians import row_sum, sparsemax_product
from sparsemap.mappings._numbers import finite_number
from sparsemap.mappings._rows import Rows


class TemperedSparsemax(Mapping):
    """The setting is the temperature, unless the first parameter holds one for each row.

    Each row's best score is subtracted before the division, which would otherwise round large scores or overflow.
    """

    def forward(self, call: Call, results: Sequence[Numbers], threads: int) -> None:
        TemperedJob(call.scores, call.mask, results[0], call.settings[0], call.first).run_rows(threads)

    def backward(self, saved: Saved, grad: Numbers, gradients: Sequence[Any], threads: int) -> None:
        (temperature,), p, _, temperatures, _ = saved
        EntmaxBackwardJob(p, grad, gradients[0], True, temperature, temperatures, None, gradients[1]).run_rows(threads)

    def vjp(self, saved: Saved, grads: Sequence[Array], wanted: Sequence[bool]) -> Sequence[Array]:
        product = sparsemax_product(saved.output, grads[0]) / _temperature(saved)
        return product, -row_sum(saved.output * product) if wanted[0] else None, None

    def jvp(self, saved: Saved, scores: Array, first: Array, second: Array) -> Sequence[Array]:
        shifted = scores if first is None else scores - first * saved.output
        return (sparsemax_product(saved.output, shifted) / _temperature(saved),)

    def on_device(self, call: Call) -> Sequence[Array]:
        from sparsemap.mappings._device import masked_scores, sorted_sparsemax

        return (sorted_sparsemax(masked_scores(call), _temperature(call)).p,)


TEMPERED = TemperedSparsemax("tempered")


def _temperature(inputs: Call | Saved) -> Any:
    return inputs.settings[0] if inputs.first is None else inputs.first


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
        # Huge scores of both signs may cancel, so they are summed in the widest type.
        terms, widest = rows.zero_unless(visible, rows.scores), widest_type(rows.scores)
        if terms.dtype == widest:
            mean = (terms * HOURGLASS_SCALE).sum(-1)[..., None] * share / HOURGLASS_SCALE
        else:
            mean = cast(terms.sum(-1, dtype=widest)[..., None] * share, terms.dtype)
        return ((abs(mean) + float(q)) / (share + float(q))).clip(max=rows.xp.finfo(mean.dtype).max)


def sparsegen_lin(x: Array, lam: float, dim: int = -1, *, mask: Array = None) -> Array:
    """Sparsemax with a parameter `lam` that sets how sparse the result is.

    The result is `sparsemax(x / (1 - lam))`, so `1 - lam` acts as a temperature. It is also the distribution `p` that
    minimises `sum((p - x) ** 2) - lam * sum(p ** 2)`. From Laha et al. (2018).

    Args:
        x: Scores, as an array or a tensor of any shape.
        lam: A number below 1. Zero gives sparsemax, a positive number is sparser, and a negative one is denser.
        dim: The axis along which the result sums to 1.
        mask: Booleans that broadcast to `x`, True where a score counts. Masked and `-inf` scores get 0.

    Returns:
        Probabilities with the shape and dtype of `x`.

    Examples:
        >>> import sparsemap as sm
        >>> sm.sparsegen_lin([1.0, 0.5, -1.0], lam=0.5).tolist()
        [1.0, 0.0, 0.0]
        >>> sm.sparsegen_lin([1.0, 0.5, -1.0], lam=-1).tolist()
        [0.625, 0.375, 0.0]
    """
    return Rows(x, dim, mask).map(TEMPERED, (temperature_of(lam),))


def sparsegen(
    x: Array, transform: Callable[[Array], Array], lam: float = 0.0, dim: int = -1, *, mask: Array = None
) -> Array:
    """Apply a function of your own to the scores, and then `sparsegen_lin`.

    The transform sees zeros in place of masked and `-inf` scores, and those positions get zero whatever it returns for
    them. Gradients reach the transform's parameters too. From Laha et al. (2018).

    Args:
        x: Scores, as an array or a tensor of any shape.
        transform: A function or a module. It takes all the scores, and returns the same kind of array in the same
            shape.
        lam: A number below 1. A larger one is sparser, as in `sparsegen_lin`.
        dim: The axis along which the result sums to 1.
        mask: Booleans that broadcast to `x`, True where a score counts. Masked and `-inf` scores get 0.

    Returns:
        Probabilities with the shape and dtype of `x`.

    Examples:
        >>> import sparsemap as sm
        >>> sm.sparsegen([0.5, -1.0, 0.0], transform=abs).tolist()
        [0.25, 0.75, 0.0]
    """
    if not callable(transform):
        raise ValueError(f"transform must be a function, not {transform!r}")
    rows = Rows(x, dim, mask)
    x, visible = as_scores(x, "scores"), rows.visible()
    visible = None if visible is None else rows.arrange(visible)
    given = x + 0 if visible is None else rows.zero_unless(visible, x)  # The transform may change this copy.
    scores = as_scores(transform(given), "the transform's result")
    if is_tensor(scores) != is_tensor(x) or scores.shape != x.shape:
        raise ValueError(f"the transform must return a {type(x).__name__} of shape {rows.shape}")
    return cast(sparsegen_lin(scores, lam, dim, mask=visible), rows.dtype)


def sparsehourglass(x: Array, q: float = 1.0, dim: int = -1, *, mask: Array = None) -> Array:
    """Sparsemax of scores that are first rescaled according to their sum.

    Sparsemax gives the same result when a constant is added to a row, but gets sparser when the row is scaled up. This
    mapping trades one property for the other. For a row of `n` unmasked scores, it is
    `sparsemax(x * (1 + n * q) / (abs(sum(x)) + n * q))`. From Laha et al. (2018).

    A very low score such as `-1e9` counts in the sum, and flattens the rest of its row. Use a mask or `-inf` instead.

    Args:
        x: Scores, as an array or a tensor of any shape.
        q: A positive number. As it grows, the result tends to sparsemax. As it nears zero, the result stops depending
            on the scale of the scores.
        dim: The axis along which the result sums to 1.
        mask: Booleans that broadcast to `x`, True where a score counts. Masked and `-inf` scores get 0.

    Returns:
        Probabilities with the shape and dtype of `x`.

    Examples:
        These three scores sum to 5, so they are multiplied by 4 / 8.

        >>> import sparsemap as sm
        >>> sm.sparsehourglass([3.0, 2.0, 0.0]).round(2).tolist()
        [0.75, 0.25, 0.0]
    """
    rows = Rows(x, dim, mask)
    return rows.map(TEMPERED, (1.0,), hourglass_temperatures(rows, q))
