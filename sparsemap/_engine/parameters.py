"""Parameters: the numbers of a constraint that get derivatives, which are bounds and the entries of a matrix.

The value's gradient is the marginals for the scores, and the multipliers for the bounds. So a bound is treated like one
more score, whose "marginal" is its multiplier. Those are its *slopes*, and the Jacobian of all of it is symmetric.

A change dA of a matrix acts like a change of -dA u in the bounds of its rows and of -dA' y in the scores of its parts,
where u are the parts' values and y the rows' multipliers. So a matrix needs only a score for each part, whose slope is
that part's value. Derivatives of any order follow from the same rule.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape
from sparsemap._engine.layout import Layout


class MatrixForm(Protocol):
    """How a setting stands for a matrix. Arrays are all NumPy's or all torch's, and their leading axes broadcast."""

    def outer(self, rows: Array, parts: Array, shape: Shape) -> Array:
        """Their outer product, as a setting of that shape."""

    def products(self, matrix: Array, rows: Array, parts: Array) -> tuple[Array, Array]:
        """The matrix times `parts`, and its transpose times `rows`. Only tensors come here."""


class Parameter(NamedTuple):
    """A setting that can get a gradient. A factor may list one that it was not given."""

    name: str
    shape: Shape  # Of its slopes for one slice. That is the setting's own shape, but for a matrix it is the parts'.
    of_rows: bool = False  # Whether it bounds rows. Those are tracked together, since they can be redundant together.
    matrix: MatrixForm | None = None  # For a matrix, whose rows the factor's `of_rows` parameters bound.
    as_given: Callable[[Array], Array] | None = None  # From a gradient for the setting to one for the caller's array.


class Candidate(NamedTuple):
    """One of a model's parameters."""

    factor: int
    setting: int  # Its index among the model's settings.
    rank: int  # The setting's.
    slices: Shape
    parameter: Parameter


class Term(NamedTuple):
    """A matrix in one solve. `parts` and `rows` index the arrays of slopes."""

    matrix: int  # Its index among the tracked matrices.
    form: MatrixForm
    sign: int
    parts: int
    rows: list[int]


class ParameterLayout:
    """A model's arrays, and after them the slopes of the parameters that are tracked.

    A loss can be the difference of two solves. It has all the slopes twice, and those of the second solve are negated.
    """

    def __init__(self, base: Layout, candidates: Sequence[Candidate], wanted: Collection[int], solves: int) -> None:
        """`wanted` holds indices of settings."""
        with_rows = {
            each.factor
            for each in candidates
            if each.setting in wanted and (each.parameter.of_rows or each.parameter.matrix is not None)
        }
        self.tracked = [
            each
            for each in candidates
            if each.setting in wanted or (each.parameter.of_rows and each.factor in with_rows)
        ]
        self.base, self.solves, self.n_scores = base, solves, base.n_scores
        self._own = [each.slices + each.parameter.shape for each in self.tracked]
        self.shapes = (*base.shapes, *self._own * solves)
        self.size = sum(map(math.prod, self._own))
        self.matrices = [each for each in self.tracked if each.parameter.matrix is not None]
        self._terms = [self._term(number, solve) for number in range(len(self.matrices)) for solve in range(solves)]

    def sizes_of(self, factor: int, parameters: Iterable[Parameter]) -> list[int]:
        """How many slopes each of a factor's parameters has in one slice."""
        names = {each.parameter.name for each in self.tracked if each.factor == factor}
        return [math.prod(each.shape) if each.name in names else 0 for each in parameters]

    def join(self, vectors: Sequence[Numbers | None], solve: int, batch: Shape) -> Numbers | None:
        """One solve's share of all the arrays, as a float64 row for each item."""
        start = len(self.base.shapes) + solve * len(self._own)
        own = vectors[start : start + len(self._own)]
        if all(vector is None for vector in own):
            return None
        joined = np.zeros((*batch, self.size))
        for vector, piece in zip(own, self.split(joined), strict=True):
            piece[...] = 0 if vector is None else vector
        return joined

    def split(self, joined: Numbers) -> list[Numbers]:
        """Views of one solve's arrays."""
        ends = np.cumsum([0, *map(math.prod, self._own)]).tolist()
        return [joined[..., ends[i] : ends[i + 1]].reshape(joined.shape[:-1] + own) for i, own in enumerate(self._own)]

    def matrix_gradients(self, first: Sequence[Array], second: Sequence[Array], shapes: Sequence[Shape]) -> list[Array]:
        """The gradient for each matrix of the inner product of `first` with what `pushed` adds for `second`."""
        gradients: list[Array] = [0] * len(shapes)
        for matrix, form, sign, parts, rows in self._terms:
            for one, other in ((first, second), (second, first)):
                multipliers = [one[row] for row in rows if one[row] is not None]
                if multipliers and other[parts] is not None:
                    outer = form.outer(-sign * sum(multipliers), other[parts], shapes[matrix])
                    gradients[matrix] = gradients[matrix] + outer
        return gradients

    def pushed(self, changes: Sequence[Array], matrix_changes: Sequence[Array], slopes: Sequence[Array]) -> list[Array]:
        """The changes of all the arrays, plus those that act like the matrices' changes. None stands for zeros."""
        changes = list(changes)
        for matrix, form, sign, parts, rows in self._terms:
            if matrix_changes[matrix] is not None:
                multipliers = sum(slopes[row] for row in rows)
                by_part = form.products(matrix_changes[matrix], multipliers, slopes[parts])[1]
                # A NaN in a column of padding must reach no row. In a real column it shows through its part.
                by_row = form.products(matrix_changes[matrix].nan_to_num(0, 0, 0), multipliers, slopes[parts])[0]
                for index, product in ((parts, by_part), *((row, by_row) for row in rows)):
                    changes[index] = -sign * product + (0 if changes[index] is None else changes[index])
        return changes

    def _term(self, number: int, solve: int) -> Term:
        matrix, start = self.matrices[number], len(self.base.shapes) + solve * len(self.tracked)
        own = [(i, each) for i, each in enumerate(self.tracked, start) if each.factor == matrix.factor]
        assert matrix.parameter.matrix is not None
        parts = next(i for i, each in own if each is matrix)
        rows = [i for i, each in own if each.parameter.of_rows]
        return Term(number, matrix.parameter.matrix, 1 - 2 * solve, parts, rows)
