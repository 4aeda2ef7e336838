"""The structures that agree with a partial annotation: whether there are any, and scores that keep a solve among them.

A part that is ruled out gets a score of -inf. A part that must be on gets a bonus in place of its score. That is an
exact penalty (Han and Mangasarian, 1979): once the solution has all such parts on, it is the best one that does.
"""

from __future__ import annotations

import numpy as np

from sparsemap._base.arrays import Numbers, item_name, positions_of
from sparsemap._engine.failures import GOLD_HINT, factor_name, score_name
from sparsemap._engine.forms import CHOSEN, INVALID
from sparsemap._engine.gold import Annotation, chooses_padding
from sparsemap._engine.layout import Halves
from sparsemap._engine.options import LINEAR
from sparsemap._engine.results import UNFINISHED, Results
from sparsemap._ext.base.tolerances import GOLD, HARMLESS_MOVE
from sparsemap._ext.driver.driver import Column, Status
from sparsemap.errors import InfeasibleError


class Agreement:
    """Methods take a list of items. Arrays have a row for every item of the batch.

    Attributes:
        required: which variables need a bonus; None if none does.
    """

    def __init__(self, annotation: Annotation, inputs: Halves) -> None:
        self.annotation, self.batch, self.inputs = annotation, annotation.batch, inputs
        self.codes, self.scores = annotation.codes, self.batch.rows(inputs[0])
        self.required: Numbers | None = None
        implied = annotation.implied()
        if not implied.all() and (on := annotation.is_on() & ~implied).any():
            on &= self.batch.real
            self.required = on if on.any() else None

    def restricted(self) -> Numbers:
        """The scores, with -inf for the parts that are ruled out."""
        return np.where(self.codes == 0, -np.inf, self.scores)

    def with_bonus(self, items: list[int]) -> list[int]:
        """Those of the items that need one."""
        return [] if self.required is None else np.array(items, int)[self.required[items].any(1)].tolist()

    def targets(self, item: int) -> tuple[Numbers, Numbers, Numbers]:
        """The positions of an item's required variables, their values, and their shares of the bonus."""
        positions = np.empty(0, int) if self.required is None else np.flatnonzero(self.required[item])
        if not self.annotation.valued:
            return positions, np.ones(len(positions)), np.ones(len(positions))
        # With uneven shares, the vertices that gain most all have the same values there, and not only the same sum.
        values, noise = self.codes[item, positions], np.random.default_rng(0).random(len(positions))
        return positions, values, values + values.clip(-1, 1) * noise / 4

    def is_met(self, item: int, marginals: Numbers) -> bool:
        """Whether the item's marginals have the required values."""
        positions, values, _ = self.targets(item)
        slack = GOLD * np.abs(values) if self.annotation.valued else HARMLESS_MOVE
        return bool((np.abs(marginals[positions] - values) <= slack).all())

    def faults(self, items: list[int]) -> dict[int, str]:
        """What is wrong with each item whose annotation has an entry that no structure can have."""
        codes, conflicts, found = self.codes, self.annotation.conflicts, dict[int, str]()
        invalid = ~np.isfinite(codes) if self.annotation.valued else codes == INVALID
        checks = [
            (invalid, "gold is not valid: its entry for {} is out of range, and is not -100, which means unknown"),
            (conflicts, "gold uses a part that is not allowed: the one with {}"),
        ]
        if self.required is not None:
            checks.append((self.required & (self.scores == -np.inf), "gold uses a part that is forbidden: {} is -inf"))
        checks = [(marks & self.batch.real, text) for marks, text in checks if marks is not None and marks.any()]
        if not self.annotation.valued and (codes == CHOSEN).any():
            checks.append((self._chosen_padding(), "gold is not valid: it uses {}, which is padding"))
        for marks, text in reversed(checks):
            for item in np.array(items, int)[marks.any(1)[items]].tolist():
                found[item] = text.format(score_name(self.batch.model, int(marks[item].argmax())))
        return found

    def disagreeing(self, items: list[int]) -> dict[int, list[int]]:
        """The items with which no structure agrees, and any factors to blame. They must have no `faults`."""
        batch, (scores, extra) = self.batch, bans_of((self.restricted(), self.inputs[1]))
        assert scores is not None
        pulled = self.with_bonus(items)
        for item in pulled:
            positions, _, shares = self.targets(item)
            scores[item, positions] = shares
        inputs = batch.shaped(scores), extra
        results = batch.run(inputs, LINEAR, items=items)
        failed = finish_each(self.annotation, inputs, None, results)
        for item in pulled:
            marginals = batch.rows(results.marginals[0])[item]
            if item not in failed and not self.is_met(item, marginals):
                self._check_reachable(item, marginals)
                failed[item] = [0] if batch.model.alone else []
        return failed

    def error(self, item: int, blamed: list[int]) -> Exception:
        """For an item with which no structure agrees."""
        model, where = self.batch.model, item_name(item, self.batch.shape)
        banned = self.annotation.is_on()[item] & self.batch.real[item] & (self.scores[item] == -np.inf)
        if banned.any():
            name = score_name(model, int(banned.argmax()))
            return ValueError(f"{where}gold uses a part that is forbidden: {name} is -inf{GOLD_HINT}")
        names = ", ".join(factor_name(model, number) for number in sorted(blamed))
        reason = f"these factors conflict with it: {names}" if blamed else "the factors cannot have all of its parts"
        if len(blamed) == 1:
            reason = f"{names} needs that {model.factors[model.factor_at(blamed[0])[0]].rule}"
        given = "gold" if self.annotation.conflicts is None else "gold and allowed"
        return InfeasibleError(f"{where}no structure agrees with {given}: {reason}{GOLD_HINT}")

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
        positions, values, shares = self.targets(item)
        if self.annotation.valued and shares @ (best[positions] - values) > 0:
            raise ValueError(
                f"{item_name(item, self.batch.shape)}partial gold for real-valued structures must hold only -100, 0 "
                "and the largest values that the structures can have together, such as 1 for 0/1 vertices; "
                "give these values in full, or mark them as unknown"
            )


def bans_of(inputs: Halves) -> Halves:
    """Float64 scores of zero, but for those that are -inf."""
    scores, extra = (None if half is None else np.where(half == -np.inf, -np.inf, 0.0) for half in inputs)
    return scores, extra


def finish_each(annotation: Annotation, inputs: Halves, gold: Numbers | None, results: Results) -> dict[int, list[int]]:
    """Finish every item's linear program. Returns those that are infeasible or have bad gold, with their culprits."""
    failed = {}
    for item, blamed in sorted(results.culprits.items()):
        own = annotation.batch.finish(inputs, LINEAR, gold, results._replace(culprits={item: blamed}))
        if own.culprits and own.status_of(item) in (*UNFINISHED, Status.bad_score):
            annotation.batch.check(inputs, own, gold)
        failed.update(own.culprits)
    return failed


def partial_items(annotation: Annotation, results: Results) -> list[int]:
    """The core rejects gold that has unknown entries outside the padding. These are the items that it may have so."""
    rejected = (results.report[..., Column.STATUS] == Status.bad_gold).ravel()
    partial: list[int] = np.flatnonzero(rejected & (annotation.codes == annotation.unknown).any(1)).tolist()
    return partial
