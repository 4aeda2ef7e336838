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
    """A score for each joint state of several one-hot variables.

    Args:
        variables: a list of arrays ``(..., k_i)``. Exactly one entry of each is on.
        table: broadcasts to ``(..., k_1, ..., k_m)``; ``-inf`` forbids a joint state.

    In a graph, leading axes give one table for each slice, and a table with a wholly padded variable is ignored.
    On arrays, marginals and the 0/1 compact form are the variables side by side, ``(..., k_1 + ... + k_m)``.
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
