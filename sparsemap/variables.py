"""Arrays of a graph's variables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sparsemap import _format1
from sparsemap._base import stored
from sparsemap._base.arrays import Array, Numbers, Shape, is_tensor
from sparsemap._base.eager import eager
from sparsemap._store import VariableStore


class Variables:
    """An array of a graph's variables, from `FactorGraph.variable_from` or `FactorGraph.variable`.

    Factors are built on variables in place of scores. The shape leaves out the graph's batch axes. These expressions
    give new views of the same variables, and can be combined to any depth:

    - Indexing works as in NumPy, such as `u[0]`, `u[:, 1:]` or `u[[0, 2]]`.
    - So do `u.T`, `u.transpose(...)`, `u.reshape(...)` and `u.diagonal()`.
    - `~u` is the negation `1 - u`, which is on when `u` is off.

    `len(u)` and iteration follow the first axis. After a solve, every view has a `value`.

    Examples:
        >>> from sparsemap import FactorGraph
        >>> graph = FactorGraph()
        >>> u = graph.variable_from([[0.25, 2.0], [-1.0, 0.5]])
        >>> solution = graph.solve()  # Without factors, each score is clipped to [0, 1].
        >>> u.value.round(2).tolist()
        [[0.25, 1.0], [0.0, 0.5]]
        >>> (~u.diagonal()).value.round(2).tolist()
        [0.75, 0.5]
    """

    # These attributes are internal. A literal is a variable's position in the store, or ~position for its negation.
    # Only a whole array, as the graph created it, has a `number`: its place among the store's arrays.
    __slots__ = ("literals", "number", "store")

    def __init__(self, store: VariableStore, literals: Numbers, number: int | None = None) -> None:
        self.store, self.literals, self.number = store, literals, number

    @property
    def shape(self) -> Shape:
        """The shape of the array, without the graph's batch axes."""
        return self.literals.shape

    @property
    def ndim(self) -> int:
        """The number of axes, without the graph's batch axes."""
        return self.literals.ndim

    @property
    def value(self) -> Array:
        """The marginals of these variables from the graph's last solve, with the batch axes in front.

        With tensors they are differentiable. Before the first solve, reading them raises `AttributeError`.
        """
        if not self.store.is_solved:
            raise AttributeError("the variables have no value until the graph is solved")
        return self.store.value_of(self.literals) if self.number is None else self.store.values[self.number]

    @property
    def T(self) -> Variables:
        """The same variables, with the order of the axes reversed."""
        return self.transpose()

    @eager
    def transpose(self, *axes: Any) -> Variables:
        """Permute the axes, as `numpy.ndarray.transpose` does.

        Args:
            *axes: The new order of the axes, not counting batch axes. By default the order is reversed.

        Returns:
            A view of the same variables.

        Examples:
            >>> from sparsemap import FactorGraph
            >>> FactorGraph().variable((2, 3, 4)).transpose(1, 0, 2).shape
            (3, 2, 4)
        """
        return Variables(self.store, self.literals.transpose(*axes))

    @eager
    def reshape(self, *shape: Any) -> Variables:
        """Change the shape, as `numpy.ndarray.reshape` does.

        Args:
            *shape: The new shape, without batch axes. One length may be -1, and is then inferred.

        Returns:
            A view of the same variables.

        Examples:
            >>> from sparsemap import FactorGraph
            >>> FactorGraph().variable(6).reshape(2, -1).shape
            (2, 3)
        """
        return Variables(self.store, self.literals.reshape(*shape))

    @eager
    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Variables:
        """Select a diagonal, as `numpy.ndarray.diagonal` does.

        Args:
            offset: How far the diagonal lies above the main one. A negative number selects one below it.
            axis1: The axis of the rows, not counting batch axes.
            axis2: The axis of the columns.

        Returns:
            A view of the variables on the diagonal. The two axes are removed, and the diagonal is a new last axis.

        Examples:
            >>> from sparsemap import FactorGraph
            >>> FactorGraph().variable((3, 3)).diagonal(1).shape
            (2,)
        """
        return Variables(self.store, self.literals.diagonal(offset, axis1, axis2))

    @eager
    def __getitem__(self, key: Any) -> Variables:
        parts = key if isinstance(key, tuple) else (key,)
        key = tuple([part.numpy(force=True) if is_tensor(part) else part for part in parts])
        try:
            return Variables(self.store, np.asarray(self.literals[key]))
        except IndexError as error:
            raise IndexError(f"{error}; these variables have shape {self.shape}, without any batch axes") from None

    @eager
    def __invert__(self) -> Variables:
        return Variables(self.store, np.asarray(~self.literals))

    def __len__(self) -> int:
        return len(self.literals)

    def __iter__(self) -> Iterator[Variables]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"Variables(shape={self.shape})"

    def __getstate__(self) -> stored.State:
        """The fields are the three attributes."""
        return stored.pack({"store": self.store, "literals": self.literals, "number": self.number})

    def __setstate__(self, state: Any) -> None:
        fields = stored.unpack(self, _format1.upgrade_variables(state))
        assert fields is not None
        self.store, self.literals, self.number = fields["store"], fields["literals"], fields["number"]


def holds_variables(scope: Any) -> bool:
    if isinstance(scope, (list, tuple)):
        return any(isinstance(piece, Variables) for piece in scope)
    return isinstance(scope, Variables)


def store_of(pieces: Sequence[Any]) -> VariableStore:
    if not all(isinstance(piece, Variables) and piece.store is pieces[0].store for piece in pieces):
        raise ValueError("a factor's variables must all come from one graph")
    store: VariableStore = pieces[0].store
    return store


def concatenate(scope: Variables | Sequence[Variables], dim: int | None) -> Variables:
    """Join a list along `dim`, which is added to the pieces that lack it; the other axes broadcast.

    Without a `dim`, the pieces are joined flat.
    """
    if isinstance(scope, Variables):
        return scope
    store, pieces = store_of(scope), [piece.literals for piece in scope]
    return Variables(store, np.concatenate(pieces if dim is None else _aligned(pieces, dim), axis=dim))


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
