"""Dense tables over one-hot variables."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparsemap._base.arrays import Numbers, Shape, in_one_library
from sparsemap._ext.model.problem import Group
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

    _rule = "each of its variables has exactly one state on"
    _priority = 0

    def __init__(self, variables: Any, table: Any) -> None:
        if not isinstance(variables, list | tuple) or not 1 <= len(variables) <= 30:
            raise ValueError("Table takes a list of 1 to 30 one-hot variables")
        xp, pieces = (None, variables) if holds_variables(variables) else in_one_library(variables, "scores")
        shapes = [tuple(piece.shape) for piece in pieces]
        if not all(shape and shape[-1] and shape[:-1] == shapes[0][:-1] for shape in shapes):
            raise ValueError(f"Table's variables must have shapes (..., states) with the same leading axes: {shapes}")
        self._sizes = tuple(shape[-1] for shape in shapes)
        self._attach(concatenate(pieces, -1) if xp is None else xp.concatenate(pieces, axis=-1), 1)
        self._add_extra("table", table, self._sizes)

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        oracle = TableOracle(np.array(self._sizes, np.int32))
        return Group(oracle, self._literals, extra_sizes=(math.prod(self._sizes),))
