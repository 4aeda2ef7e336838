"""Annotations: gold, the parts that are allowed, and margins, from the caller's arrays to a row for each item."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape, broadcasts_to, check_shape, flatten_batch, positions_of
from sparsemap._engine.batch import Batch
from sparsemap._engine.failures import refuse_margin
from sparsemap._engine.forms import CHOSEN, INVALID, MISSING, UNKNOWN, CompactForm
from sparsemap._engine.settings import Setting


class Role(Enum):
    GOLD = "gold"
    ALLOWED = "allowed"
    MARGIN = "margin"


class Piece(NamedTuple):
    """What the caller says of some variables. Only gold may have another form than the parts."""

    array: Array  # It broadcasts to (*batch, *slices, *form.shape).
    form: CompactForm
    slices: Shape
    literals: Numbers
    role: Role = Role.GOLD

    @property
    def setting(self) -> Setting:
        return Setting(self.array, len(self.slices) + len(self.form.shape))

    def rows(self, batch: Shape, name: str = "gold") -> Numbers:
        """Gold as a float64 row for each item."""
        values, shape = self.array, self.slices + self.form.shape
        if values.dtype.kind not in "fiub":
            raise ValueError(f"{name} must be numbers, not {values.dtype}")
        whole = batch + shape
        if values.shape != whole:
            if values.shape[max(0, values.ndim - len(shape)) :] != shape or not broadcasts_to(values.shape, whole):
                raise ValueError(f"{name} must have shape {whole}, not {values.shape}{self.form.hint}")
            values = np.broadcast_to(values, whole)
        return flatten_batch(values, batch, np.float64)

    def encode(self, batch: Batch) -> Numbers:
        """Gold as a row of codes for each item."""
        if not self.form.reads_padding:
            return self.form.encode(self.rows(batch.shape))
        index = [factor.form for factor in batch.model.factors].index(self.form)
        return self.form.encode_padded(self.rows(batch.shape), batch.problem.real_rows(index, batch.count))

    def spread(self, batch: Shape) -> Numbers:
        """`allowed` or a margin, as a row for each item."""
        values, whole = self.array, batch + self.literals.shape
        if self.role is Role.ALLOWED and values.dtype != bool:
            raise ValueError(f"allowed must be boolean, with True for the parts that gold may use, not {values.dtype}")
        if values.dtype.kind not in "fiub":
            raise ValueError(f"margin must be numbers, not {values.dtype}")
        check_shape(values, whole, self.role.value)
        return flatten_batch(np.broadcast_to(values, whole), batch, values.dtype)


class Annotation:
    """All the pieces, whose arrays are NumPy's, joined into rows over the model's variables.

    Attributes:
        codes: int8 codes; or if some factor is valued, float64 values.
        unknown: what `codes` holds where nothing is known.
        conflicts: where gold has a part on that is not allowed; None if all are allowed.
        margins: None unless the margin is an array.
    """

    conflicts: Numbers | None = None
    margins: Numbers | None = None

    def __init__(self, batch: Batch, pieces: Sequence[Piece]) -> None:
        self.batch, self.valued = batch, any(factor.form.valued for factor in batch.model.factors)
        self.unknown = MISSING if self.valued else UNKNOWN
        self.gold: list[Piece] = []
        others: list[Piece] = []
        for piece in pieces:
            (self.gold if piece.role is Role.GOLD else others).append(piece)
        if self.gold and not batch.model.in_graph:
            self.codes = pieces[0].encode(batch)
        else:
            self.codes = self._join_gold(any(piece.role is Role.ALLOWED for piece in others))
        for piece in others:
            if piece.role is Role.ALLOWED:
                self._restrict(piece)
            else:
                self._add_margin(piece)

    def is_on(self) -> Numbers:
        """Which variables are known not to be zero."""
        codes = self.codes
        on: Numbers = (codes != 0) & (codes != MISSING) if self.valued else (codes == 1) | (codes == CHOSEN)
        return on

    def implied(self) -> Numbers:
        """Which variables need not be forced on, since gold has ruled out the alternatives."""
        covers, implied = np.zeros((2, self.batch.model.layout.size), np.int64)
        for piece in self.gold:
            literals = piece.literals.ravel()
            covers += np.bincount(positions_of(literals), minlength=len(covers))
            if piece.form.implies_parts:
                implied[literals[literals >= 0]] = 1
        return np.asarray((implied == 1) & (covers.max(initial=0) == 1))

    def _join_gold(self, has_gaps: bool) -> Numbers:
        """Without gaps, gold covers every variable."""
        batch = self.batch
        joined = np.full((batch.count, batch.model.layout.size), self.unknown, np.float64 if self.valued else np.int8)
        overlap = has_gaps or sum(piece.literals.size for piece in self.gold) > batch.model.layout.size
        for piece in self.gold:
            codes, literals = piece.encode(batch), piece.literals.ravel()
            if self.valued and codes.dtype == np.int8:
                codes = np.where(codes == CHOSEN, 1, np.where(codes == UNKNOWN, MISSING, codes))
            if literals.min(initial=0) < 0:
                flipped = 1 - codes if self.valued else np.where(codes == INVALID, codes, codes == 0)
                codes = np.where((literals < 0) & (codes != self.unknown), flipped, codes)
            self._write(joined, positions_of(literals), codes, overlap)
        return joined

    def _write(self, joined: Numbers, positions: Numbers, codes: Numbers, overlap: bool) -> None:
        """An unknown entry must not replace a known one for the same variable."""
        if overlap:
            items, places = np.nonzero(codes != self.unknown)
            joined[items, positions[places]] = codes[items, places]
        else:
            joined[:, positions] = codes

    def _restrict(self, piece: Piece) -> None:
        banned, literals = ~piece.spread(self.batch.shape), piece.literals.ravel()
        if self.conflicts is None:
            self.conflicts = np.zeros(self.codes.shape, bool)
        # To ban the negation of a variable is to require the variable.
        for value, chosen in ((0, literals >= 0), (1, literals < 0)):
            if not chosen.any():
                continue
            marked = banned
            if self.batch.model.in_graph:
                items, places = np.nonzero(banned & chosen)
                marked = np.zeros(self.codes.shape, bool)
                marked[items, positions_of(literals)[places]] = True
            self.conflicts |= marked & (self.codes == 0 if value else self.is_on())
            self.codes = np.where(marked & (self.codes == self.unknown), self.codes.dtype.type(value), self.codes)

    def _add_margin(self, piece: Piece) -> None:
        margins = piece.spread(self.batch.shape)
        if self.batch.model.in_graph:
            self.margins = np.zeros(self.codes.shape) if self.margins is None else self.margins
            self.margins[:, piece.literals.ravel()] = margins
        else:
            self.margins = margins
        if not (piece.array.min(initial=0) >= 0 and piece.array.max(initial=0) < np.inf):
            bad = ~((self.margins >= 0) & (self.margins < np.inf))
            if (bad & self.batch.real).any():
                raise refuse_margin(self.batch.model, self.batch.shape, self.margins, bad & self.batch.real)
            self.margins = np.where(bad, 0, self.margins)


def chooses_padding(form: CompactForm, on: Numbers, real: Numbers) -> Numbers:
    """Where a row that is not padding has chosen a part that is. The arrays hold one form's parts for each item."""
    labels = form.labels()
    if labels is None or real.all():
        return np.zeros(on.shape, bool)
    in_real_row = real.reshape(len(real), -1, labels.shape[1]).any(-1).repeat(labels.shape[1], -1)
    chosen: Numbers = on & ~real & in_real_row
    return chosen
