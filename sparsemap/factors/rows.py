"""What the factors with explicit rows share."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from sparsemap._backends.dispatch import as_parameter
from sparsemap._base.arrays import Array, Numbers, Shape, move_axis, sum_to
from sparsemap._base.precision import rounding_of
from sparsemap._engine.description import Description, JoinOrder
from sparsemap._engine.forms import MISSING, CompactForm
from sparsemap._engine.parameters import Parameter
from sparsemap._ext.base.tolerances import DOUBLE_ROUNDING
from sparsemap.factors.matrices import Compressed
from sparsemap.factors.vector import VectorFactor

ABSENT = Parameter("", ())  # It keeps the place of one that `LinearOracle` numbers.


class Point(CompactForm):
    """Any point of a polytope."""

    by_distance = True

    def fault(self, codes: Numbers, rows: list[int], rule: str) -> str:
        return f"it must lie within the variables' bounds, and be such that {rule}"


class RowFactor(VectorFactor):
    """A factor whose constraints are rows with the caller's numbers."""

    _given_shape: Shape | None = None  # Of the caller's scores or variables.

    def _set_arranged(self, name: str, value: Any) -> None:
        """Keep a parameter that has one entry for each variable of a factor, or broadcasts to the caller's scores."""
        assert self._given_shape is not None
        array = given = as_parameter(value, name)
        if array.ndim and array.shape != self._item:
            array = self._arrange(array, self._given_shape, name)
        self._set(name, array, self._item, batch_first=False, parameter=True)
        if array is not given:
            self._settings[name] = self._settings[name]._replace(given=tuple(given.shape))

    def _arranged_parameter(self, name: str) -> Parameter:
        given = self._settings[name].given if name in self._settings else None
        return Parameter(name, self._item, as_given=None if given is None else partial(self._unarranged, given))

    def _unarranged(self, shape: Shape, gradient: Array) -> Array:
        assert self._given_shape is not None
        if self.scope is not None and not self._slices:
            return sum_to(gradient.reshape(tuple(gradient.shape[:-1]) + self._given_shape), shape)
        return sum_to(move_axis(gradient, -1, self._axis), shape)

    def _describe_rows(self, rule: str, inputs: Any, parameters: tuple[Parameter, ...], ranged: bool) -> Description:
        """`inputs` takes the pins and the settings."""
        return self._description(
            rule,
            partial(inputs, None),
            Point(self._item, valued=True),
            has_map=False,
            is_structure=False,
            join_order=JoinOrder.OWN_BOUNDS if ranged else JoinOrder.ROWS,
            pin=inputs,
            parameters=parameters,
        )

    def _rounding(self, *names: str) -> float:
        """The relative error of these settings. The core takes whole numbers as exact."""
        return max(
            rounding_of(*(self._settings[name].array for name in names if name in self._settings)), DOUBLE_ROUNDING
        )


def free_if_missing(pins: Numbers | None) -> Numbers | None:
    return None if pins is None else np.ascontiguousarray(np.where(pins == MISSING, np.nan, pins))


def is_finite(matrix: Compressed, real: Numbers | None) -> bool:
    """Entries in the columns of padding may hold anything."""
    _, columns, entries = matrix
    finite = np.isfinite(entries)
    if real is None or finite.all():
        return bool(finite.all())
    return bool((finite | ~np.take_along_axis(real, columns[(None,) * (3 - columns.ndim)], -1)).all())
