"""Sparsemax and the rest of the entmax family, whose regulariser is the Tsallis entropy.

Entmax maximises ``<x, p>`` plus that entropy over the simplex. With order = alpha - 1, its solution is
``max(order * (x - threshold), 0) ** (1 / order)``, so each row needs only the threshold at which this sums to 1.
Sparsemax is from Martins and Astudillo (2016), entmax from Peters et al. (2019), the derivative in alpha from Correia
et al. (2019), and top-k sparsemax from Correia et al. (2020).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sparsemap._backends.rows import Call, Mapping, Saved
from sparsemap._base.arrays import Array, Numbers, as_scores, cast
from sparsemap._ext.mappings.kernels import EntmaxBackwardJob, EntmaxJob, TopKJob
from sparsemap.mappings._entropy import alpha_shift, log_on_support
from sparsemap.mappings._jacobians import entmax_product, row_sum, sparsemax_product
from sparsemap.mappings._numbers import finite_number, integer, is_number
from sparsemap.mappings._rows import Rows, in_working_precision


class Entmax(Mapping):
    """The setting is alpha, unless the first parameter holds one for each row."""

    def forward(self, call: Call, results: Sequence[Numbers], threads: int) -> None:
        check_alphas(call.first)
        EntmaxJob(call.scores, call.mask, results[0], call.settings[0], call.first).run_rows(threads)

    def backward(self, saved: Saved, grad: Numbers, gradients: Sequence[Any], threads: int) -> None:
        (alpha,), p, _, alphas, _ = saved
        EntmaxBackwardJob(p, grad, gradients[0], False, alpha, alphas, None, gradients[1]).run_rows(threads)

    def vjp(self, saved: Saved, grads: Sequence[Array], wanted: Sequence[bool]) -> Sequence[Array]:
        p, order = saved.output, order_of(saved.settings[0], saved.first, saved.output.dtype)
        logs = log_on_support(p) if wanted[0] else None
        product = entmax_product(p, order, grads[0], logs)
        return product, -row_sum(alpha_shift(logs, order) * product) if wanted[0] else None, None

    def jvp(self, saved: Saved, scores: Array, first: Array, second: Array) -> Sequence[Array]:
        p, order = saved.output, order_of(saved.settings[0], saved.first, saved.output.dtype)
        shifted = scores if first is None else scores - first * alpha_shift(log_on_support(p), order)
        return (entmax_product(p, order, shifted),)

    def on_device(self, call: Call) -> Sequence[Array]:
        from sparsemap.mappings._device import entmax, masked_scores

        return (entmax(masked_scores(call), order_of(call.settings[0], call.first, call.scores.dtype)),)


class TopKSparsemax(Mapping):
    """Sparsemax of each row's k best scores. The setting is k."""

    def forward(self, call: Call, results: Sequence[Numbers], threads: int) -> None:
        TopKJob(call.scores, call.mask, results[0], int(call.settings[0])).run_rows(threads)

    def backward(self, saved: Saved, grad: Numbers, gradients: Sequence[Any], threads: int) -> None:
        ENTMAX.backward(saved._replace(settings=(2.0,)), grad, gradients, threads)

    def vjp(self, saved: Saved, grads: Sequence[Array], wanted: Sequence[bool]) -> Sequence[Array]:
        return sparsemax_product(saved.output, grads[0]), None, None

    def jvp(self, saved: Saved, scores: Array, first: Array, second: Array) -> Sequence[Array]:
        return (sparsemax_product(saved.output, scores),)

    def on_device(self, call: Call) -> Sequence[Array]:
        from sparsemap.mappings._device import entmax, keep_best, masked_scores

        return (entmax(keep_best(masked_scores(call), int(call.settings[0])), order=1.0),)


ENTMAX, TOP_K = Entmax("entmax"), TopKSparsemax("topk")


def order_of(alpha: float, alphas: Array, dtype: Any) -> Any:
    """Alpha - 1, as a number, or as an array if there is an alpha for each row."""
    return alpha - 1 if alphas is None else cast(alphas - 1, dtype)


def check_alphas(alphas: Numbers | None) -> None:
    if alphas is not None:
        for extreme in (alphas.min(initial=1), alphas.max(initial=1)):
            if not 1 <= extreme < math.inf:
                raise ValueError(f"alpha must be finite and at least 1, not {extreme}")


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
    """Turn scores into probabilities, like softmax, but with exact zeros for the low scores.

    The result is the probability distribution `p` that is nearest to the scores, so it minimises `sum((p - x) ** 2)`.
    This comes to subtracting one threshold from the whole row, and setting what is negative to zero. A score that is 1
    or more below the best always gets zero. To get more zeros, scale the scores up.

    From Martins and Astudillo (2016). The version with `k` is from Correia et al. (2020).

    Args:
        x: Scores, as an array or a tensor of any shape.
        dim: The axis along which the result sums to 1.
        k: The most non-zeros that a row may have. Only its `k` best scores are used, and of tied scores the first.
        mask: Booleans that broadcast to `x`, True where a score counts. Masked and `-inf` scores get 0.

    Returns:
        Probabilities with the shape and dtype of `x`.

    Examples:
        >>> import sparsemap as sm
        >>> sm.sparsemax([1.0, 0.5, -1.0]).tolist()
        [0.75, 0.25, 0.0]
        >>> sm.sparsemax([1.0, 0.5, -1.0], k=1).tolist()
        [1.0, 0.0, 0.0]
        >>> sm.sparsemax([1.0, 0.5, -1.0], mask=[False, True, True]).tolist()
        [0.0, 1.0, 0.0]
    """
    rows = Rows(x, dim, mask)
    if k is None:
        return rows.map(ENTMAX, (2.0,))
    if integer(k, "k") < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    return rows.map(TOP_K, (float(min(k, 2**31)),))


def entmax15(x: Array, dim: int = -1, *, mask: Array = None) -> Array:
    """Turn scores into probabilities that are sparser than softmax, and denser than sparsemax.

    This is `entmax` at alpha 1.5. Each probability is `max(x / 2 - threshold, 0) ** 2`, with the threshold that makes
    the row sum to 1. A score that is 2 or more below the best always gets zero.

    Args:
        x: Scores, as an array or a tensor of any shape.
        dim: The axis along which the result sums to 1.
        mask: Booleans that broadcast to `x`, True where a score counts. Masked and `-inf` scores get 0.

    Returns:
        Probabilities with the shape and dtype of `x`.

    Examples:
        >>> import sparsemap as sm
        >>> sm.entmax15([1.0, 0.6, -1.0]).round(2).tolist()
        [0.64, 0.36, 0.0]
    """
    return Rows(x, dim, mask).map(ENTMAX, (1.5,))


def entmax(x: Array, alpha: float | Array, dim: int = -1, *, mask: Array = None) -> Array:
    """Turn scores into probabilities, with a parameter `alpha` that sets how sparse they are.

    Alpha 1 gives softmax, and alpha 2 gives sparsemax. Every alpha above 1 can give exact zeros, and a larger one gives
    more of them. The result is the distribution `p` that maximises `sum(x * p) + H(p)`, where `H` is the Tsallis
    entropy, `(1 - sum(p ** alpha)) / (alpha * (alpha - 1))`.

    Alphas 2 and 1.5 are the fastest. On the CPU, 4/3, 1.25 and 1.2 come next, because they need no logarithms.

    From Peters et al. (2019). The gradient in alpha is from Correia et al. (2019).

    Args:
        x: Scores, as an array or a tensor of any shape.
        alpha: A number from 1 up, or an array of them that broadcasts to `x` and has length 1 along `dim`. For example,
            `(heads, 1, 1)` gives each attention head its own. The result is differentiable in a tensor of alphas.
        dim: The axis along which the result sums to 1.
        mask: Booleans that broadcast to `x`, True where a score counts. Masked and `-inf` scores get 0.

    Returns:
        Probabilities with the shape and dtype of `x`.

    Examples:
        >>> import sparsemap as sm
        >>> scores = [1.0, 0.6, -1.0]
        >>> sm.entmax(scores, alpha=1).round(2).tolist()
        [0.55, 0.37, 0.07]
        >>> sm.entmax([scores, scores], alpha=[[1.5], [2.0]]).round(2).tolist()  # One alpha for each row.
        [[0.64, 0.36, 0.0], [0.7, 0.3, 0.0]]
    """
    rows = Rows(x, dim, mask)
    alpha, alphas = split_alpha(rows, alpha)
    return rows.map(ENTMAX, (alpha,), alphas)
