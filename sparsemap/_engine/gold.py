"""Gold structures, from the caller's arrays to one code for each of a model's variables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape, broadcasts_to, flatten_batch, positions_of
from sparsemap._engine.forms import CHOSEN, INVALID, CompactForm
from sparsemap._engine.model import Model
from sparsemap._engine.settings import Setting
from sparsemap._ext.model.problem import Problem


class Gold(NamedTuple):
    """The gold values of some variables."""

    array: Array  # It broadcasts to (*batch, *slices, *form.shape).
    form: CompactForm
    slices: Shape
    literals: Numbers

    @property
    def setting(self) -> Setting:
        return Setting(self.array, len(self.slices) + len(self.form.shape))


def encode_gold(
    model: Model, problem: Problem, batch: Shape, pieces: Sequence[Gold], values: Sequence[Numbers]
) -> Numbers:
    """A row for each item: int8 codes, or float64 values if some factor is valued. `values` are the pieces' arrays."""
    if not model.in_graph:
        return _encode(model, problem, pieces[0], values[0], batch)
    valued = any(factor.form.valued for factor in model.factors)
    joined = np.zeros((math.prod(batch), model.layout.size), np.float64 if valued else np.int8)
    for piece, value in zip(pieces, values, strict=True):
        codes, literals = _encode(model, problem, piece, value, batch), piece.literals.ravel()
        if valued and codes.dtype == np.int8:
            codes = np.where(codes == CHOSEN, 1, codes)
        flipped = 1 - codes if valued else np.where(codes == INVALID, codes, codes == 0)
        joined[:, positions_of(literals)] = np.where(literals < 0, flipped, codes)
    return joined


def _encode(model: Model, problem: Problem, piece: Gold, values: Numbers, batch: Shape) -> Numbers:
    if values.dtype.kind not in "fiub":
        raise ValueError(f"gold must be numbers, not {values.dtype}")
    shape = piece.slices + piece.form.shape
    whole = batch + shape
    if values.shape != whole:
        if values.shape[max(0, values.ndim - len(shape)) :] != shape or not broadcasts_to(values.shape, whole):
            raise ValueError(f"gold must have shape {whole}, not {values.shape}")
        values = np.broadcast_to(values, whole)
    rows = flatten_batch(values, batch, np.float64)
    if not piece.form.reads_padding:
        return piece.form.encode(rows)
    index = [factor.form for factor in model.factors].index(piece.form)
    return piece.form.encode_padded(rows, problem.real_rows(index, len(rows)))
