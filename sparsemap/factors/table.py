"""Dense tables over one-hot variables."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsemap._base.arrays import in_one_library
from sparsemap._base.eager import eager
from sparsemap._engine.description import Description, OracleInputs
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.logic.logic import TableOracle
from sparsemap.factors.base import Factor
from sparsemap.variables import concatenate, holds_variables


class Table(Factor):
    """Several categorical variables, with an extra score for each combination of their states.

    A categorical variable with `k` states is an array of `k` bits, of which exactly one is on.
    `Solution.extra_marginals` has the marginal of each cell of the table.

    In a graph, leading axes give one table for each of their indices. For example, if `u` has the shape `(n, k)`, then
    `Table([u[:-1], u[1:]], scores)` is a chain. A table is ignored if all the states of one of its variables are
    padding.

    **Compact form.** `(..., k_1 + ... + k_m)`, the bits of all the variables side by side. On arrays, the marginals
    have that shape too.

    Args:
        variables: A list of 1 to 30 arrays of scores, `(..., k_1)` to `(..., k_m)`, with the same leading axes. In a
            graph, pass variables of those shapes.
        table: The extra scores, which broadcast to `(..., k_1, ..., k_m)`. A score of `-inf` forbids a combination.

    Examples:
        The first variable prefers state 0 and the second prefers state 1, but the table forbids that combination.

        >>> import numpy as np
        >>> from sparsemap import Table
        >>> factor = Table([[1.0, 0.0], [0.0, 0.5]], table=[[0.0, -np.inf], [0.0, 0.0]])
        >>> factor.argmax().tolist()
        [1, 0, 1, 0]
        >>> factor.solve().extra_marginals.round(3).tolist()
        [[0.625, 0.0], [0.0, 0.375]]
    """

    @eager
    def __init__(self, variables: Any, table: Any) -> None:
        if not isinstance(variables, list | tuple) or not 1 <= len(variables) <= 30:
            raise ValueError("Table takes a list of 1 to 30 one-hot variables")
        xp, pieces = (None, variables) if holds_variables(variables) else in_one_library(variables, "scores")
        shapes = [tuple(piece.shape) for piece in pieces]
        if not all(shape and shape[-1] and shape[:-1] == shapes[0][:-1] for shape in shapes):
            raise ValueError(f"Table's variables must have shapes (..., states) with the same leading axes: {shapes}")
        self._attach(concatenate(pieces, -1) if xp is None else xp.concatenate(pieces, axis=-1), 1)
        self._add_extra("table", table, tuple(shape[-1] for shape in shapes))

    def describe(self) -> Description:
        rule = "each of its variables has exactly one state on"
        return self._description(rule, self._oracle_inputs, is_structure=False)

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        return OracleInputs(TableOracle(np.array(self._extra_shape(), np.int32)))
