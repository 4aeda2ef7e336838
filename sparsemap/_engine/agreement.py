"""The structures that agree with a partial annotation: whether there are any, and scores that keep a solve among them.

A part that is ruled out gets a score of -inf. A part that must be on gets a bonus in place of its score. That is an
exact penalty (Han and Mangasarian, 1979): once the solution has all such parts on, it is the best one that does.
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from sparsemap._base.arrays import Numbers, item_name, positions_of
from sparsemap._base.memory import empty
from sparsemap._engine.batch import Batch
from sparsemap._engine.failures import GOLD_HINT, empty_row, factor_names, score_name
from sparsemap._engine.forms import CHOSEN, INVALID, MISSING
from sparsemap._engine.gold import Annotation, chooses_padding
from sparsemap._engine.layout import Halves
from sparsemap._engine.options import LINEAR
from sparsemap._engine.results import UNFINISHED, Results
from sparsemap._ext.base.tolerances import GOLD, HARMLESS_MOVE
from sparsemap._ext.driver.driver import Status
from sparsemap._ext.model.problem import ban
from sparsemap.errors import InfeasibleError


class Required(NamedTuple):
    """The variables that need a bonus, as flat arrays."""

    items: Numbers
    positions: Numbers
    values: Numbers  # What each must be.
    shares: Numbers  # Each one's share of its item's bonus.

    @property
    def places(self) -> tuple[Numbers, Numbers]:
        return self.items, self.positions

    def of(self, items: list[int]) -> Required:
        if not len(self.items):
            return self
        chosen = np.isin(self.items, np.array(items, np.intp), kind="table")
        return self if chosen.all() else Required(*(array[chosen] for array in self))

    def owners(self, marks: Numbers | slice = slice(None)) -> list[int]:
        """The items that have any of the marked variables."""
        items: list[int] = np.flatnonzero(np.bincount(self.items[marks])).tolist()
        return items


class Agreement:
    """Methods take a list of items. Arrays have a row for every item of the batch.

    Attributes:
        within: the batch to solve, whose factors hold any real values that they can pin.
    """

    def __init__(self, annotation: Annotation, inputs: Halves) -> None:
        self.annotation, self.batch, self.inputs = annotation, annotation.batch, inputs
        self.codes, self.scores = annotation.codes, self.batch.rows(inputs[0])
        self.within, implied = self.batch, annotation.implied()
        for factor in self.batch.model.factors:
            if factor.pin is not None:
                implied[positions_of(factor.variables.ravel())] = True
        if any(factor.pin for factor in self.batch.model.factors):
            self.within = self._pinned()
        places = np.empty(0, np.intp)
        if not implied.all() and (on := annotation.is_on() & ~implied).any():
            places = np.flatnonzero(on & self.batch.real)
        items, positions = np.divmod(places, max(len(implied), 1))
        values = shares = np.ones(len(places))
        if annotation.valued:
            # With uneven shares, the vertices that gain most have the same values there, and not only the same sum.
            values, noise = self.codes[items, positions], np.random.default_rng(0).random(len(implied))
            shares = values + values.clip(-1, 1) * noise[positions] / 4
        self.required = Required(items, positions, values, shares)

    def restricted(self) -> Numbers:
        """The scores, with -inf for the parts that are ruled out."""
        batch, scores = self.batch, empty(self.scores.shape, self.scores.dtype)
        ban(self.scores, self.codes != 0 if self.annotation.valued else self.codes, scores)
        if self.annotation.gold and not batch.model.in_graph:
            (piece,) = self.annotation.gold
            piece.form.prune(piece.rows(batch.shape), partial(batch.problem.real_rows, 0, batch.count), scores)
        return scores

    def unmet(self, required: Required, results: Results) -> list[int]:
        """The items whose marginals lack a required value."""
        slack = GOLD * np.abs(required.values) if self.annotation.valued else HARMLESS_MOVE
        found = self.batch.rows(results.marginals[0])[required.places]
        return required.owners(~(np.abs(found - required.values) <= slack))

    def faults(self, items: list[int]) -> dict[int, str]:
        """What is wrong with each item whose annotation has an entry that no structure can have."""
        codes, conflicts, found = self.codes, self.annotation.conflicts, dict[int, str]()
        invalid = ~np.isfinite(codes) if self.annotation.valued else codes == INVALID
        checks = [
            (invalid, "gold is not valid: its entry for {} is out of range, and is not -100, which means unknown"),
            (conflicts, "gold uses a part that is not allowed: the one with {}"),
        ]
        if (self.scores[self.required.places] == -np.inf).any():
            banned = self.annotation.is_on() & (self.scores == -np.inf)
            checks.append((banned, "gold uses a part that is forbidden: {} is -inf"))
        checks = [(marks & self.batch.real, text) for marks, text in checks if marks is not None and marks.any()]
        if not self.annotation.valued and (codes == CHOSEN).any():
            checks.append((self._chosen_padding(), "gold is not valid: it uses {}, which is padding"))
        for marks, text in reversed(checks):
            for item in np.array(items, int)[marks.any(1)[items]].tolist():
                found[item] = text.format(score_name(self.batch.model, int(marks[item].argmax())))
        return found

    def disagreeing(self, items: list[int]) -> dict[int, list[int]]:
        """The items with which no structure agrees, and any factors to blame. They must have no `faults`."""
        batch, (scores, extra) = self.within, bans_of((self.restricted(), self.inputs[1]))
        assert scores is not None
        required = self.required.of(items)
        scores[required.places] = required.shares
        inputs = batch.shaped(scores), extra
        results = batch.run(inputs, LINEAR, items=items)
        failed = finish_each(batch, inputs, None, results)
        for item in self.unmet(required.of([item for item in items if item not in failed]), results):
            self._check_reachable(item, batch.rows(results.marginals[0])[item])
            failed[item] = [0] if batch.model.alone else []
        return failed

    def error(self, item: int, blamed: list[int]) -> Exception:
        """For an item with which no structure agrees."""
        model, where = self.batch.model, item_name(item, self.batch.shape)
        banned = self.annotation.is_on()[item] & self.batch.real[item] & (self.scores[item] == -np.inf)
        if banned.any():
            name = score_name(model, int(banned.argmax()))
            return ValueError(f"{where}gold uses a part that is forbidden: {name} is -inf{GOLD_HINT}")
        names = factor_names(model, blamed)
        reason = f"these factors conflict with it: {names}" if blamed else "the factors cannot have all of its parts"
        if len(blamed) == 1:
            allowed = (self.codes[item] != 0) & (self.scores[item] > -np.inf)
            cause = empty_row(model, self.batch.problem, item, blamed[0], allowed)
            rule = model.factors[model.factor_at(blamed[0])[0]].rule
            reason = f"in {names}, {cause}" if cause else f"{names} needs that {rule}"
        given = "gold" if self.annotation.conflicts is None else "gold and allowed"
        return InfeasibleError(f"{where}no structure agrees with {given}: {reason}{GOLD_HINT}")

    def _pinned(self) -> Batch:
        batch, model, factors = self.batch, self.batch.model, []
        values = np.where(batch.real, np.nan_to_num(self.codes), np.nan)
        for factor in model.factors:
            shape = (batch.count, len(factor.literals), math.prod(factor.form.parts_shape))
            pinned = factor.pin and partial(factor.pin, _values_of(factor.variables.ravel(), values).reshape(shape))
            factors.append(factor._replace(oracle_inputs=pinned or factor.oracle_inputs))
        return batch.with_model(model.with_factors(factors))

    def _chosen_padding(self) -> Numbers:
        """A row that may stay empty would otherwise pass for that if it chose a padded column."""
        chosen = np.zeros(self.codes.shape, bool)
        for piece in self.annotation.gold:
            positions = positions_of(piece.literals.ravel())
            on, real = self.codes[:, positions] == CHOSEN, self.batch.real[:, positions]
            chosen[:, positions] |= chooses_padding(piece.form, on, real)
        return chosen

    def _check_reachable(self, item: int, best: Numbers) -> None:
        """A bonus cannot hold a real-valued variable at a value that it can pass."""
        _, positions, values, shares = self.required.of([item])
        if self.annotation.valued and shares @ (best[positions] - values) > 0:
            raise ValueError(
                f"{item_name(item, self.batch.shape)}partial gold for real-valued structures must hold only -100, 0 "
                "and the largest values that the structures can have together, such as 1 for 0/1 parts; "
                "give these values in full, or mark them as unknown"
            )


def _values_of(literals: Numbers, values: Numbers) -> Numbers:
    own = values[:, positions_of(literals)]
    return np.where((literals < 0) & (own != MISSING), 1 - own, own)


def bans_of(inputs: Halves) -> Halves:
    """Float64 scores of zero, but for those that are -inf."""
    scores, extra = (None if half is None else np.where(half == -np.inf, -np.inf, 0.0) for half in inputs)
    return scores, extra


def finish_each(batch: Batch, inputs: Halves, gold: Numbers | None, results: Results) -> dict[int, list[int]]:
    """Finish every item's linear program. Returns those that have no answer, with their culprits."""
    failed = {}
    for item, blamed in sorted(results.culprits.items()):
        own = batch.finish(inputs, LINEAR, gold, results._replace(culprits={item: blamed}))
        if own.culprits and own.status_of(item) in UNFINISHED:
            batch.check(inputs, own, gold)
        failed.update(own.culprits)
    return failed


def partial_items(annotation: Annotation, results: Results) -> list[int]:
    """The core rejects gold that has unknown entries outside the padding. These are the items that it may have so."""
    rejected = [item for item in sorted(results.culprits) if results.status_of(item) == Status.bad_gold]
    return [item for item in rejected if (annotation.codes[item] == annotation.unknown).any()]
