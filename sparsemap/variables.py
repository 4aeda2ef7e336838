"""Arrays of a graph's variables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape, is_tensor

if TYPE_CHECKING:
    from sparsemap.graph import FactorGraph


class Variables:
    """An array of a graph's variables, without the batch axes. Index it as a NumPy array; ``~u`` is ``1 - u``."""

    __slots__ = ("_graph", "_index", "_literals")

    def __init__(self, graph: FactorGraph, literals: Numbers, index: int | None = None) -> None:
        # A literal is a variable's position in the graph, or ~position for its negation.
        # `index` is set only on the arrays that the graph created.
        self._graph, self._literals, self._index = graph, literals, index

    @property
    def shape(self) -> Shape:
        return self._literals.shape

    @property
    def ndim(self) -> int:
        return self._literals.ndim

    @property
    def value(self) -> Array:
        """The marginals from the graph's last solve, with the batch axes in front."""
        return self._graph._value_of(self)

    @property
    def T(self) -> Variables:
        return self.transpose()

    def transpose(self, *axes: Any) -> Variables:
        return Variables(self._graph, self._literals.transpose(*axes))

    def reshape(self, *shape: Any) -> Variables:
        return Variables(self._graph, self._literals.reshape(*shape))

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Variables:
        return Variables(self._graph, self._literals.diagonal(offset, axis1, axis2))

    def __getitem__(self, key: Any) -> Variables:
        parts = key if isinstance(key, tuple) else (key,)
        key = tuple([part.numpy(force=True) if is_tensor(part) else part for part in parts])
        try:
            return Variables(self._graph, np.asarray(self._literals[key]))
        except IndexError as error:
            raise IndexError(f"{error}; these variables have shape {self.shape}, without any batch axes") from None

    def __invert__(self) -> Variables:
        return Variables(self._graph, np.asarray(~self._literals))

    def __len__(self) -> int:
        return len(self._literals)

    def __iter__(self) -> Iterator[Variables]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"Variables(shape={self.shape})"


def holds_variables(scope: Any) -> bool:
    if isinstance(scope, (list, tuple)):
        return any(isinstance(piece, Variables) for piece in scope)
    return isinstance(scope, Variables)


def graph_of(pieces: Sequence[Any]) -> FactorGraph:
    if not all(isinstance(piece, Variables) and piece._graph is pieces[0]._graph for piece in pieces):
        raise ValueError("a factor's variables must all come from one graph")
    graph: FactorGraph = pieces[0]._graph
    return graph


def concatenate(scope: Variables | Sequence[Variables], dim: int | None) -> Variables:
    """Join a list along `dim`, which is added to the pieces that lack it; the other axes broadcast.

    Without a `dim`, the pieces are joined flat.
    """
    if isinstance(scope, Variables):
        return scope
    graph, pieces = graph_of(scope), [piece._literals for piece in scope]
    return Variables(graph, np.concatenate(pieces if dim is None else _aligned(pieces, dim), axis=dim))


def _aligned(pieces: list[Numbers], dim: int) -> list[Numbers]:
    shapes = [piece.shape for piece in pieces]
    rank = max(*map(len, shapes), dim + 1, 1)
    if dim < -rank or rank > max(map(len, shapes)) + 1:
        raise ValueError(f"dim {dim} is out of range for variables of shapes {shapes}")
    pieces = [np.moveaxis(piece, dim, -1) if piece.ndim == rank else piece[..., None] for piece in pieces]
    try:
        slices = np.broadcast_shapes(*(piece.shape[:-1] for piece in pieces))
    except ValueError:
        raise ValueError(f"variables of shapes {shapes} do not broadcast along the axes other than dim {dim}") from None
    return [np.moveaxis(np.broadcast_to(piece, slices + piece.shape[-1:]), -1, dim) for piece in pieces]
