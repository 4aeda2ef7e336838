"""Linear constraints on variables in [0, 1]."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from sparsemap._backends.dispatch import as_constant, to_numpy
from sparsemap._base.arrays import Array, Numbers, is_tensor, library
from sparsemap._base.eager import eager
from sparsemap._engine.description import Description, JoinOrder, OracleInputs
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.base.tolerances import DOUBLE_ROUNDING
from sparsemap._ext.structures.logic.logic import KnapsackOracle, LinearOracle
from sparsemap.factors.logic import clamp
from sparsemap.factors.vector import VectorFactor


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
    _rule: str
    _clamp = staticmethod(clamp)

    @eager
    def argmax(self) -> Array:
        """A maximiser of the score, which may be fractional. A graph's ``solve_map(exact=True)`` finds 0/1 ones."""
        return self._best_marginals()

    def describe(self) -> Description:
        return self._description(
            self._rule, self._oracle_inputs, has_map=False, is_structure=False, join_order=JoinOrder.ROWS
        )

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        raise NotImplementedError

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

    @eager
    def __init__(
        self, scores: Any, costs: Any, budget: Any, *, dim: int | None = None, lengths: Any = None, mask: Any = None
    ) -> None:
        given = self._attach_vector(scores, dim, lengths, mask)
        costs = as_constant(costs, "costs")
        costs = costs if costs.shape == self._item else self._arrange(costs, given, "costs")
        self._set("costs", costs, self._item, batch_first=False)
        self._set("budget", as_constant(budget, "budget"))

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        real = settings.real(self._item[0])
        costs = settings.numbers("costs", self._item)
        budget = settings.numbers("budget")
        if not (np.isfinite(costs) | (False if real is None else ~real)).all() or np.isnan(budget).any():
            raise ValueError("Knapsack's costs must be finite, and its budget must not be NaN")
        rounding = _rounding(self._settings["costs"].array), _rounding(self._settings["budget"].array)
        return OracleInputs(KnapsackOracle(rounding), part_mask=real, settings=self._join(budget, costs))


class Linear(_Rows):
    """``lower <= matrix @ u <= upper``, for u in [0, 1].

    `matrix` is ``(constraints, variables)``, dense or ``scipy.sparse``, and the same for the whole batch. Each
    bound broadcasts to ``(..., constraints)``, and may be infinite or left out. None may require a gradient.
    """

    _rule = "the linear constraints hold"
    _options: ClassVar = {"matrix": "_matrix", "matrix_rounding": "_matrix_rounding"}

    @eager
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
        from scipy import sparse  # It is slow to import.

        super().__init__(scores, dim=dim, lengths=lengths, mask=mask)
        matrix = matrix if sparse.issparse(matrix) else as_constant(matrix, "matrix")
        self._matrix_rounding = _rounding(matrix)
        if not sparse.issparse(matrix):
            matrix = np.atleast_2d(to_numpy(matrix)).astype(np.float64)
        if matrix.ndim != 2 or matrix.shape[1] != self._item[0]:
            raise ValueError(f"matrix must have shape (constraints, {self._item[0]}), not {matrix.shape}")
        self._matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        self._matrix.check_format()
        self._matrix.sum_duplicates()
        if not np.isfinite(self._matrix.data).all():
            raise ValueError("matrix must be finite")
        if lower is None and upper is None:
            raise ValueError("Linear needs a lower bound, an upper bound or both")
        self._set("lower", -np.inf if lower is None else lower, matrix.shape[:1])
        self._set("upper", np.inf if upper is None else upper, matrix.shape[:1])

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        matrix = self._matrix
        bounds = self._join(settings.numbers("lower", matrix.shape[:1]), settings.numbers("upper", matrix.shape[:1]))
        if np.isnan(bounds).any():
            raise ValueError("Linear's bounds must not be NaN")
        rounding = self._matrix_rounding, _rounding(self._settings["lower"].array, self._settings["upper"].array)
        oracle = LinearOracle(matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data, rounding)
        return OracleInputs(oracle, part_mask=settings.real(self._item[0]), settings=bounds)
