"""What a graph knows of its variables. The graph, its `Variables` and its factors all refer to this."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from sparsemap._base import stored
from sparsemap._base.arrays import Array, Numbers, Shape, detached, library
from sparsemap._engine.layout import MAX_SCORES
from sparsemap._engine.settings import Setting


class VariableStore:
    """The lists have an entry for each array of variables, in order of creation. Its literals count in that order."""

    def __init__(self, batch_dims: int) -> None:
        self.batch_dims, self.size = batch_dims, 0
        self.shapes: list[Shape] = []
        self.scores: list[Array | None] = []  # None stands for zeros.
        self.masks: list[Array | None] = []
        self.values: Sequence[Array] = ()  # The marginals from the last solve.

    def add(self, shape: Shape, mask: Array | None) -> Numbers:
        """Add an array without scores, and return its literals."""
        end = self.size + math.prod(shape)
        if min(shape, default=0) < 0 or end > MAX_SCORES:
            raise ValueError(f"cannot add variables of shape {shape}; a graph holds at most {MAX_SCORES}")
        literals = np.arange(self.size, end, dtype=np.int32).reshape(shape)
        self.shapes.append(literals.shape)
        self.scores.append(None)
        self.masks.append(mask)
        self.size = end
        return literals

    @property
    def batch(self) -> Shape:
        """Scores may have batch axes of length 1, which broadcast."""
        if not self.batch_dims:
            return ()
        shapes = {tuple(scores.shape[: self.batch_dims]) for scores in self.scores if scores is not None}
        if len(shapes) == 1:
            return shapes.pop()
        try:
            return np.broadcast_shapes((1,) * self.batch_dims, *shapes)
        except ValueError:
            raise ValueError(f"the variables have different batch shapes: {sorted(shapes)}") from None

    @property
    def is_solved(self) -> bool:
        return len(self.values) == len(self.shapes)

    def mask_settings(self) -> list[Setting | None]:
        pairs = zip(self.masks, self.shapes, strict=True)
        return [None if mask is None else Setting(mask, len(shape)) for mask, shape in pairs]

    def value_of(self, literals: Numbers) -> Array:
        batch, xp = tuple(self.values[0].shape[: self.batch_dims]), library(self.values[0])
        rows = [value.reshape((*batch, math.prod(value.shape[self.batch_dims :]))) for value in self.values]
        flat = rows[0] if len(rows) == 1 else xp.concatenate(rows, axis=-1)
        places = literals.reshape(-1).astype(np.int64)
        if (places < 0).any():
            flat = xp.concatenate([flat, 1 - flat], axis=-1)
            places = np.where(places < 0, self.size + ~places, places)
        return flat[..., places].reshape(batch + literals.shape)

    def __getstate__(self) -> stored.State:
        """The fields are `batch_dims`, `shapes`, `scores`, `masks` and `values`, as the attributes hold them."""
        fields = {"batch_dims": self.batch_dims, "shapes": self.shapes, "scores": self.scores, "masks": self.masks}
        # torch cannot copy a tensor that is the result of a differentiable operation.
        return stored.pack({**fields, "values": list(map(detached, self.values))})

    def __setstate__(self, state: stored.State) -> None:
        fields = stored.unpack(self, state)
        assert fields is not None
        self.batch_dims, self.shapes, self.values = fields["batch_dims"], fields["shapes"], fields["values"]
        self.scores, self.masks, self.size = fields["scores"], fields["masks"], sum(map(math.prod, self.shapes))
