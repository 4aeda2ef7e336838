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
    """Linear constraints on real variables: `lower <= matrix @ u <= upper`, with `u` within `bounds`.

    The marginals `u` are the point that meets the constraints and is closest to the scores divided by the temperature.
    At temperature 0 this is a linear program. Each row of the matrix is one constraint, and `lower` and `upper` are its
    two *sides*. Equal sides make an equation.

    **Compact form.** The point `u` itself, as floats. Gold is any point that meets the constraints. In gold, -100 marks
    an unknown entry, so it cannot be a value. `nearest` gives the closest point, and for 0/1 gold within the default
    bounds, a 0/1 point. There is no `topk` or distribution.

    **Padding and forbidden parts.** Padding is 0, whatever its bounds. A score of `-inf` holds its variable at 0, which
    must be within the bounds.

    **In a graph.** A variable must keep the bounds of all its factors, so one that a factor of 0/1 structures touches
    stays in `[0, 1]`. The default bounds do not apply to the variables of a real-valued structure, such as the ranks of
    a `Ranking`. In a graph that has a `Linear`, gold may be fractional for every factor.

    **Gradients.** The matrix, the sides and the bounds get gradients if they are tensors. This holds for marginals,
    values and losses, alone and in graphs, and at temperature 0 too. Forward mode and higher derivatives work as well,
    except that a sparse matrix gets gradients only in backward mode, for its stored entries. With NumPy, use
    `Solution.constraint_vjp`.

    - Where `lower` equals `upper`, the gradient goes to the side that holds the solution back. To move both sides
      together, pass one tensor as both.
    - Constraints are *redundant* if some follow from others, as the row sums and the column sums of a table do. Their
      sides then cannot change independently. The gradient is right for every change that is possible, and is the
      smallest such gradient.
    - The value can have different slopes to the left and to the right, as when a budget is spent exactly. Its gradient
      then lies between the two.
    - The 0/1 assignment of `FactorGraph.solve_map(exact=True)` does not move with the constraints, and gives them no
      gradient.

    **Rounding.** Whole numbers count as exact. Any other coefficient, side or bound counts within the rounding of its
    dtype. For example, row sums and column sums that come from two float32 softmaxes are feasible together, although
    their totals differ in the last digit. Gold is checked by the same rule. Fractional gold may also be off by its own
    rounding, or by one part in a million.

    **Ill-conditioned matrices.** Rows may have any scale. Rows that are nearly parallel, or that mix coefficients as
    far apart as 1 and 1e9, go to a slower dense solver. That solver takes up to 3,000 variables, in graphs of logic,
    budget, linear, pair, matching and non-projective tree factors.

    Args:
        scores: `(..., n)`, one score for each variable. In a graph, pass variables or a list of them.
        matrix: `(m, n)` for `m` constraints, or `(..., m, n)` with a matrix for each item. It may be a SciPy sparse
            matrix with two axes, or a torch sparse tensor with two or more.
        lower: The least value of each row of `matrix @ u`, which broadcasts to `(..., m)`. None or `-inf` sets no
            limit.
        upper: The greatest value, in the same way. None or `inf` sets no limit. Give `lower`, `upper` or both.
        bounds: A pair with the least and the greatest value of the variables. Each is a number, an array that
            broadcasts to the scores, or None for no bound.
        dim: The axis that holds the `n` variables, by default the last. In a graph, the default is one factor over all
            the given variables, and `dim` makes one factor for each vector along that axis.
        lengths: `(...)`, the number of real variables in each item. The rest are padding.
        mask: Booleans that broadcast to the scores, False for padding.

    Examples:
        Spend exactly 10 on three assets, and at most 8 on the last two together. The first may go down to -5.

        >>> import numpy as np
        >>> from sparsemap import Linear
        >>> matrix, bounds = [[1, 1, 1], [0, 1, 1]], ([-5, 0, 0], None)
        >>> portfolio = Linear([1.0, 7.0, 5.0], matrix, lower=[10, -np.inf], upper=[10, 8], bounds=bounds)
        >>> portfolio.solve().marginals.round(2).tolist()
        [2.0, 5.0, 3.0]
        >>> round(float(portfolio.loss([2.5, 4.5, 3.0])), 2)  # The optimum is 33, and gold gets 31.25.
        1.75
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
        """Solve the linear program: find a point that meets the constraints and has the highest score.

        For the best 0/1 point, add the factor to a graph and use `FactorGraph.solve_map(exact=True)`.

        Returns:
            The point, in the shape of the scores, as floats without a gradient. It may be fractional.

        Raises:
            ValueError: Infinite bounds let the score grow without limit.

        Examples:
            >>> from sparsemap import Linear
            >>> Linear([3.0, 2.0], [[1, 1]], upper=1.5).argmax().round(2).tolist()
            [1.0, 0.5]
        """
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
