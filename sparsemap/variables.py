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
    """An array of a graph's variables, without the batch axes. Index it as a NumPy array; ``~u`` is ``1 - u``."""

    # These attributes are internal. A literal is a variable's position in the store, or ~position for its negation.
    # Only a whole array, as the graph created it, has a `number`: its place among the store's arrays.
    __slots__ = ("literals", "number", "store")

    def __init__(self, store: VariableStore, literals: Numbers, number: int | None = None) -> None:
        self.store, self.literals, self.number = store, literals, number

    @property
    def shape(self) -> Shape:
        return self.literals.shape

    @property
    def ndim(self) -> int:
        return self.literals.ndim

    @property
    def value(self) -> Array:
        """The marginals from the graph's last solve, with the batch axes in front."""
        if not self.store.is_solved:
            raise AttributeError("the variables have no value until the graph is solved")
        return self.store.value_of(self.literals) if self.number is None else self.store.values[self.number]

    @property
    def T(self) -> Variables:
        return self.transpose()

    @eager
    def transpose(self, *axes: Any) -> Variables:
        return Variables(self.store, self.literals.transpose(*axes))

    @eager
    def reshape(self, *shape: Any) -> Variables:
        return Variables(self.store, self.literals.reshape(*shape))

    @eager
    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Variables:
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
