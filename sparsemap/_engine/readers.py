"""Questions about gold that need no loss. Each public function is a reader for a `Task`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from sparsemap._base.arrays import Numbers, item_name, positions_of
from sparsemap._engine.agreement import Agreement, bans_of, finish_each, partial_items
from sparsemap._engine.batch import Batch, Clamp
from sparsemap._engine.description import JoinOrder
from sparsemap._engine.failures import score_name
from sparsemap._engine.forms import CHOSEN, INVALID, MISSING, CompactForm
from sparsemap._engine.gold import Annotation, Piece, chooses_padding
from sparsemap._engine.layout import Halves
from sparsemap._engine.options import LINEAR, Options
from sparsemap._ext.base.tolerances import ACCURACY


def find_valid(batch: Batch, inputs: Halves, pieces: Sequence[Piece]) -> list[Numbers]:
    """For each item, whether some structure that avoids the forbidden parts agrees with the annotation."""
    annotation = Annotation(batch, pieces)
    valid, partial = _check_as_full(annotation, inputs)
    if partial or annotation.conflicts is not None:
        agreement = Agreement(annotation, inputs)
        faults = agreement.faults(list(range(batch.count)))
        valid[partial] = True
        valid[[*faults, *agreement.disagreeing([item for item in partial if item not in faults])]] = False
    return [valid.reshape(batch.shape)]


def find_nearest(clamp: Clamp | None, batch: Batch, inputs: Halves, pieces: Sequence[Piece]) -> list[Numbers]:
    """For each piece, in its own form, the structure that shares most parts with gold.

    Without a `clamp`, the best point must be a structure.
    """
    annotation, (scores, extra) = Annotation(batch, pieces), bans_of(inputs)
    for piece in pieces:
        closeness, literals = piece.form.closeness(piece.rows(batch.shape), piece.encode(batch)), piece.literals.ravel()
        np.add.at(batch.rows(scores).T, positions_of(literals), (np.where(literals < 0, -1, 1) * closeness).T)
    binary = not annotation.valued or np.isin(annotation.codes[batch.real], (0, 1, MISSING)).all()
    if projected := _is_projected(annotation, pieces, bool(binary)):
        results = batch.solve((_known_values(annotation, inputs), extra), Options())
    elif clamp is not None and binary:
        results = batch.search((scores, extra), LINEAR._replace(integral=True), clamp, math.inf)
    else:
        results = batch.solve((scores, extra), LINEAR)
    parts = batch.rows(batch.check((scores, extra), results).marginals[0])
    if any(factor.pin and (projected or not factor.form.by_distance) for factor in batch.model.factors):
        # Unknown entries score nothing, so only pins keep the known ones in place.
        within = Agreement(annotation, inputs).within
        pinned = within.run((scores, extra), LINEAR)
        items = sorted(set(range(batch.count)).difference(finish_each(within, (scores, extra), None, pinned)))
        parts[items] = batch.rows(pinned.marginals[0])[items]
    if annotation.valued and not any(piece.form.valued and piece.form.whole for piece in pieces):
        # Among real-valued vertices, another may have a larger inner product with gold than gold itself.
        parts = np.where(_check_as_full(annotation, inputs)[0][:, None] & batch.real, annotation.codes, parts)
    found = []
    for piece in pieces:
        literals = piece.literals.ravel()
        own = parts[:, positions_of(literals)]
        found.append(_compact(batch, inputs, piece, piece.form, np.where(literals < 0, 1 - own, own)))
    return found


def _is_projected(annotation: Annotation, pieces: Sequence[Piece], binary: bool) -> bool:
    """Whether gold is a point among rows rather than a structure, so that nearest means the least distance."""
    rows = [factor for factor in annotation.batch.model.factors if factor.form.by_distance]
    real = any(not binary or factor.join_order == JoinOrder.OWN_BOUNDS for factor in rows)
    return real and not any(piece.form.whole for piece in pieces)


def _known_values(annotation: Annotation, inputs: Halves) -> Numbers:
    batch, codes = annotation.batch, annotation.codes
    known = np.where(np.isfinite(codes) & (codes != MISSING), codes, 0)
    return batch.shaped(np.where(batch.rows(inputs[0]) == -np.inf, -np.inf, known))


def write_parts(batch: Batch, inputs: Halves, pieces: Sequence[Piece]) -> list[Numbers]:
    """The parts that the only piece is known to have."""
    (piece,) = pieces
    codes, real = piece.encode(batch), batch.real.take(positions_of(piece.literals.ravel()), axis=1)
    if piece.form.valued:
        parts = np.where(real & (codes != MISSING), codes, 0)
    else:
        on = (codes == 1) | (codes == CHOSEN)
        bad = (codes == INVALID) & real | chooses_padding(piece.form, on, real)
        _refuse(batch, piece, bad, "the entry for {} is out of range, and is not -100, which means unknown")
        parts = on & real
    return [parts.astype(batch.rows(inputs[0]).dtype).reshape(batch.shape + piece.literals.shape)]


def write_compact(form: CompactForm, batch: Batch, inputs: Halves, pieces: Sequence[Piece]) -> list[Numbers]:
    """The only piece holds parts."""
    return [_compact(batch, inputs, pieces[0], form, pieces[0].rows(batch.shape, "parts"))]


def _check_as_full(annotation: Annotation, inputs: Halves) -> tuple[Numbers, list[int]]:
    """Which items have valid full gold, and which have partial gold."""
    batch = annotation.batch
    if not annotation.gold:
        return np.zeros(batch.count, bool), list(range(batch.count))
    scores, extra = bans_of(inputs)
    if not annotation.valued:  # Gold is then the clear winner, so the solve that follows its check is short.
        batch.rows(scores)[...] += np.where(annotation.codes == 0, -1, 1)
    results, valid = batch.run((scores, extra), LINEAR, annotation.codes), np.ones(batch.count, bool)
    valid[list(finish_each(batch, (scores, extra), annotation.codes, results))] = False
    return valid, partial_items(annotation, results)


def _compact(batch: Batch, inputs: Halves, piece: Piece, form: CompactForm, parts: Numbers) -> Numbers:
    real = batch.real[:, positions_of(piece.literals.ravel())]
    parts, labels = np.where(real, parts, 0), form.labels()
    if form.whole:
        whole = np.rint(parts) if form.valued else np.rint(parts).clip(0, 1)
        fault = "the part with {} is not " + ("a whole number" if form.valued else "0 or 1")
        _refuse(batch, piece, ~(np.abs(parts - whole) <= ACCURACY), fault + ", so these parts are not one structure")
        choices = whole.astype(np.int64)
    else:
        choices = parts.astype(batch.rows(inputs[0]).dtype)
    shape = batch.shape + piece.slices
    if labels is None:
        return np.asarray(form.compact(choices.reshape(shape + form.parts_shape)))
    rows = choices.reshape(shape + labels.shape)
    compact: Numbers = form.compact(np.where(rows.any(-1), (rows * labels).max(-1, initial=0), form.blank))
    codes = piece._replace(array=compact, form=form).encode(batch)
    lost = real & np.where(choices, (codes == 0) | (codes == INVALID), (codes == 1) | (codes == CHOSEN))
    if form.blank == 0:
        lost |= real & ~rows.any(-1).repeat(labels.shape[1], -1).reshape(real.shape)
    _refuse(batch, piece, lost, "these parts have no compact form: too many or too few are on around {}")
    return compact


def _refuse(batch: Batch, piece: Piece, bad: Numbers, fault: str) -> None:
    if bad.any():
        item, place = divmod(int(bad.argmax()), piece.literals.size)
        name = score_name(batch.model, int(positions_of(piece.literals).flat[place]))
        raise ValueError(item_name(item, batch.shape) + fault.format(name))
