"""Linear constraints on bounded variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from sparsemap._backends.dispatch import as_parameter
from sparsemap._base.arrays import Array, Numbers, Shape, check_shape, is_tensor, item_name
from sparsemap._base.eager import eager
from sparsemap._base.precision import rounding_of
from sparsemap._engine.description import Description, OracleInputs
from sparsemap._engine.parameters import Parameter
from sparsemap._engine.settings import Setting, SettingValues
from sparsemap._ext.base.tolerances import DOUBLE_ROUNDING
from sparsemap._ext.structures.logic.logic import LinearOracle
from sparsemap.factors.knapsack import Knapsack  # noqa: F401  Older pickles look for it here.
from sparsemap.factors.logic import clamp
from sparsemap.factors.matrices import Dense, Sparse, is_sparse
from sparsemap.factors.rows import ABSENT, RowFactor, free_if_missing, is_finite

BOUNDS = "lower bounds", "upper bounds"  # The names of the settings that bound the variables.
PLAIN = int, float, type(None)


class Linear(RowFactor):
    """``lower <= matrix @ u <= upper``, for u within `bounds`.

    Args:
        scores: ``(..., n)``.
        matrix: ``(m, n)``, or ``(..., m, n)`` for a matrix for each item. It may be a SciPy or torch sparse matrix.
        lower, upper: the two sides, which broadcast to ``(..., m)``. Either may be left out, and hold infinities.
        bounds: the least and the greatest value of the variables. Each broadcasts to the scores, and may be infinite
            or None.
        dim, lengths, mask: as for `Budget`. Padding is 0, whatever its bounds.

    The matrix, both sides and the bounds get gradients if they are tensors; a sparse matrix gets them for its stored
    entries. Gold is any point that meets the constraints.

    Example:
        >>> sparsemap.Linear([3.0, 2.0], [[1.0, 1.0]], upper=2.0, bounds=(0, None)).solve().marginals
        array([1.5, 0.5])
    """

    _options: ClassVar = {
        "matrix": "_matrix",
        "matrix_rounding": "_matrix_rounding",
        "given": "_given_shape",
        "plain": "_plain",
    }
    _matrix: Any = None  # A sparse matrix. A dense one is a setting.
    _matrix_rounding = 0.0
    _plain: Sequence[str] = ()  # The bounds that are no arrays, and so get no gradient.
    _clamp = staticmethod(clamp)

    @eager
    def __init__(
        self,
        scores: Any,
        matrix: Any,
        lower: Any = None,
        upper: Any = None,
        bounds: Any = (0, 1),
        *,
        dim: int | None = None,
        lengths: Any = None,
        mask: Any = None,
    ) -> None:
        self._given_shape = self._attach_vector(scores, dim, lengths, mask)
        matrix = matrix if is_sparse(matrix) else as_parameter(matrix, "matrix")
        shape, n = tuple(matrix.shape), self._item[0]
        if shape[-1:] != (n,) or (is_sparse(matrix) and len(shape) < 2):
            raise ValueError(f"matrix must have shape (..., constraints, {n}), not {shape}")
        if matrix.is_complex() if is_tensor(matrix) else matrix.dtype.kind not in "fiub":
            raise ValueError(f"matrix must be real numbers, not {matrix.dtype}")
        if lower is None and upper is None:
            raise ValueError("Linear needs a lower bound, an upper bound or both")
        rows = shape[-2:-1] or (1,)
        self._matrix, self._matrix_rounding = None, rounding_of(matrix)
        if is_sparse(matrix):
            self._keep_sparse(matrix)
        else:
            self._set("matrix", matrix, (*rows, n), parameter=True)
        self._set("lower", lower, rows, parameter=True)
        self._set("upper", upper, rows, parameter=True)
        self._set_bounds(bounds)

    @eager
    def argmax(self) -> Array:
        """A maximiser of the score, which may be fractional. A graph's ``solve_map(exact=True)`` finds 0/1 ones."""
        return self._best_marginals()

    def describe(self) -> Description:
        settings: Mapping[str, Setting] = self._settings
        if self._matrix is None:
            rows = tuple(settings["matrix"].array.shape[-2:-1]) or (1,)
            form: Dense | Sparse = Dense("matrix", rows + self._item)
        else:
            form, rows = Sparse(self._matrix), tuple(self._matrix.shape[-2:-1])
            if self._is_per_item(form.shape):
                form.add_axes(len(self._slices))
            arrays = {"matrix": form.entries, "starts": form.starts, "columns": form.columns}
            settings = {**{name: Setting(array, len(self._slices) + 1) for name, array in arrays.items()}, **settings}
        parameters = (
            Parameter("matrix", self._item, matrix=form, as_given=form.as_given if isinstance(form, Sparse) else None),
            *(Parameter(name, rows, of_rows=True) for name in ("lower", "upper")),
            *(ABSENT if name in self._plain else self._arranged_parameter(name) for name in BOUNDS),
        )
        inputs, ranged = partial(self._oracle_inputs, form, rows), BOUNDS[0] in settings
        return self._describe_rows("the linear constraints hold", inputs, parameters, ranged)._replace(
            settings=settings
        )

    def _keep_sparse(self, matrix: Any) -> None:
        if not is_tensor(matrix):
            from scipy import sparse  # It is slow to import.

            if matrix.ndim > 2:
                raise ValueError("a SciPy matrix must have two axes; for one for each item, pass a torch sparse tensor")
            matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
            matrix.check_format()
            matrix.sum_duplicates()
        slices = () if self._is_per_item(matrix.shape) else self._slices
        check_shape(matrix, self._batch + slices + tuple(matrix.shape[-2:]), "matrix")
        self._matrix = matrix

    def _is_per_item(self, shape: Shape) -> bool:
        """As for any setting, the number of axes decides whether the first are the batch's or the slices'."""
        return self.scope is not None and 0 < self.scope.store.batch_dims == len(shape) - 2

    def _set_bounds(self, bounds: Any) -> None:
        if not isinstance(bounds, tuple | list) or len(bounds) != 2:
            raise ValueError("bounds must be a pair (lower, upper) of numbers, arrays or None")
        self._plain = [name for name, bound in zip(BOUNDS, bounds, strict=True) if type(bound) in PLAIN]
        if len(self._plain) == 2 and tuple(bounds) == (0, 1):
            return
        for name, bound, default in zip(BOUNDS, bounds, (-np.inf, np.inf), strict=True):
            self._set_arranged(name, default if bound is None else bound)

    def _oracle_inputs(
        self, form: Dense | Sparse, rows: Shape, pins: Numbers | None, settings: SettingValues
    ) -> OracleInputs:
        matrix, real = form.compress(settings), settings.real(self._item[0])
        if not is_finite(matrix, real):
            raise ValueError("matrix must be finite")
        lower, upper = (
            settings.numbers(name, rows) if name in settings else np.full(rows, default)
            for name, default in (("lower", -np.inf), ("upper", np.inf))
        )
        if np.isnan(lower).any() or np.isnan(upper).any():
            raise ValueError("Linear's bounds must not be NaN")
        bounds = self._checked_bounds(settings, real) if BOUNDS[0] in settings else None
        rounding = (
            max(self._matrix_rounding, DOUBLE_ROUNDING),
            self._rounding("lower", "upper"),
            self._rounding(*BOUNDS),
        )
        return OracleInputs(
            LinearOracle(matrix, (lower, upper), bounds, free_if_missing(pins), rounding), part_mask=real
        )

    def _checked_bounds(self, settings: SettingValues, real: Numbers | None) -> tuple[Numbers, Numbers]:
        lower, upper = (settings.numbers(name, self._item) for name in BOUNDS)
        bad = ~((lower <= upper) & (lower < np.inf) & (upper > -np.inf)) & (True if real is None else real)
        if bad.any():
            place = np.unravel_index(bad.argmax(), bad.shape)
            least, most = (np.broadcast_to(bound, bad.shape)[place] for bound in (lower, upper))
            where = item_name(int(place[0]), settings.batch) if len(bad) > 1 else ""
            raise ValueError(f"{where}no number lies within the bounds ({least:g}, {most:g}) of variable {place[2]}")
        return lower, upper
