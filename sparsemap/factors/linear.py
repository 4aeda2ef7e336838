"""Linear constraints on variables in [0, 1]."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsemap._backends.dispatch import as_constant, to_numpy
from sparsemap._base.arrays import Array, Numbers, Shape, is_tensor, library
from sparsemap._ext.model.problem import Group
from sparsemap._ext.structures.logic.logic import KnapsackOracle, LinearOracle
from sparsemap.factors.vector import VectorFactor

DOUBLE_ROUNDING = 1e-14  # of a bound that was computed as a sum


def _rounding(*arrays: Array) -> float:
    """The relative error of numbers in the coarsest of these dtypes. The core takes whole numbers as exact."""
    sizes = [
        float(library(array).finfo(array.dtype).eps)
        for array in arrays
        if (array.is_floating_point() if is_tensor(array) else array.dtype.kind == "f")
    ]
    eps = max(sizes, default=0.0)
    # Half precision is mostly rounded once, from a result in single precision.
    return max(eps / 2 + 4 * min(eps, float(np.finfo(np.float32).eps)), DOUBLE_ROUNDING)


class _Rows(VectorFactor):
    _priority = 5
    _has_map = False

    def argmax(self) -> Array:
        """A maximiser of the score, which may be fractional. A graph's ``solve_map(exact=True)`` finds 0/1 ones."""
        return self._best_marginals()

    def _join(self, first: Numbers, second: Numbers) -> Numbers:
        """Put two settings side by side. Each is the same throughout, or given for every item and slice."""
        (*counts, n), (*others, m) = first.shape, second.shape
        joined = np.empty((*(counts if others == [1, 1] else others), n + m))
        joined[..., :n], joined[..., n:] = first, second
        return joined


class Knapsack(_Rows):
    """``sum(costs * u) <= budget``, for u in [0, 1].

    `costs` has one entry for each variable of a factor, or broadcasts to the scores. `budget` is one number, or
    one for each batch item or slice. Neither may require a gradient.
    """

    _rule = "the total cost is within the budget"

    def __init__(
        self, scores: Any, costs: Any, budget: Any, *, dim: int | None = None, lengths: Any = None, mask: Any = None
    ) -> None:
        super().__init__(scores, dim=dim, lengths=lengths, mask=mask)
        costs = as_constant(costs, "costs")
        costs = costs if costs.shape == (self._length,) else self._arrange(costs, "costs")
        self._set("costs", costs, (self._length,), batch_first=False)
        self._set("budget", as_constant(budget, "budget"))

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        real = self._real(batch, self._length, settings)
        costs = self._per_factor(settings["costs"], batch, (self._length,), np.float64)
        budget = self._per_factor(settings["budget"], batch, (), np.float64)
        if not (np.isfinite(costs) | (False if real is None else ~real)).all() or np.isnan(budget).any():
            raise ValueError("Knapsack's costs must be finite, and its budget must not be NaN")
        rounding = _rounding(self._settings["costs"].array), _rounding(self._settings["budget"].array)
        return Group(KnapsackOracle(rounding), self._literals, part_mask=real, settings=self._join(budget, costs))


class Linear(_Rows):
    """``lower <= matrix @ u <= upper``, for u in [0, 1].

    `matrix` is ``(constraints, variables)``, dense or ``scipy.sparse``, and the same for the whole batch. Each
    bound broadcasts to ``(..., constraints)``, and may be infinite or left out. None may require a gradient.
    """

    _rule = "the linear constraints hold"
    _matrix_rounding = DOUBLE_ROUNDING  # for a stored factor that lacks its own

    def __init__(
        self,
        scores: Any,
        matrix: Any,
        lower: Any = None,
        upper: Any = None,
        *,
        dim: int | None = None,
        lengths: Any = None,
        mask: Any = None,
    ) -> None:
        from scipy import sparse  # slow to import

        super().__init__(scores, dim=dim, lengths=lengths, mask=mask)
        matrix = matrix if sparse.issparse(matrix) else as_constant(matrix, "matrix")
        self._matrix_rounding = _rounding(matrix)
        if not sparse.issparse(matrix):
            matrix = np.atleast_2d(to_numpy(matrix)).astype(np.float64)
        if matrix.ndim != 2 or matrix.shape[1] != self._length:
            raise ValueError(f"matrix must have shape (constraints, {self._length}), not {matrix.shape}")
        self._matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        self._matrix.check_format()
        self._matrix.sum_duplicates()
        if not np.isfinite(self._matrix.data).all():
            raise ValueError("matrix must be finite")
        if lower is None and upper is None:
            raise ValueError("Linear needs a lower bound, an upper bound or both")
        self._set("lower", -np.inf if lower is None else lower, matrix.shape[:1])
        self._set("upper", np.inf if upper is None else upper, matrix.shape[:1])

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        matrix = self._matrix
        bounds = self._join(
            *[self._per_factor(settings[n], batch, matrix.shape[:1], float) for n in ("lower", "upper")]
        )
        if np.isnan(bounds).any():
            raise ValueError("Linear's bounds must not be NaN")
        rounding = self._matrix_rounding, _rounding(self._settings["lower"].array, self._settings["upper"].array)
        oracle = LinearOracle(matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data, rounding)
        return Group(oracle, self._literals, part_mask=self._real(batch, self._length, settings), settings=bounds)
