"""The loss: the best objective value with costs on the parts that gold rules out, less the best that agrees with gold.

Full gold is one point, which the core checks and subtracts in a single solve. Partial gold takes a second solve, over
the structures that agree with it. The gradient is the difference of the two solutions, and so is its own Jacobian.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsemap._base.arrays import Numbers, item_name
from sparsemap._base.memory import empty
from sparsemap._engine.agreement import Agreement, Required, partial_items
from sparsemap._engine.failures import GOLD_HINT
from sparsemap._engine.forms import MISSING, UNKNOWN
from sparsemap._engine.gold import Annotation
from sparsemap._engine.layout import DOUBLE, Halves
from sparsemap._engine.options import Options
from sparsemap._engine.results import Results
from sparsemap._ext.base.tolerances import LARGEST_SUBTRACTED, MODERATE
from sparsemap._ext.base.tuning import BONUS_GROWTH, BONUS_ROUNDS, FIRST_BONUS, PARTIAL_PROBES
from sparsemap._ext.driver.driver import Column, Status
from sparsemap._ext.model.problem import add_costs


def find_losses(annotation: Annotation, inputs: Halves, options: Options) -> Results:
    """The values are the losses, and the marginals their gradients. Raises if an item fails.

    If some gold is partial, the report has one more column. It says where the face of the second solve starts.
    """
    batch, codes = annotation.batch, annotation.codes
    items = _surely_partial(annotation)
    if items and len(items) == batch.count:
        return _PartialLoss(annotation, inputs, options, items, {}).add_to(batch.new_results(inputs))
    costed = inputs if annotation.margins is None else _with_costs(annotation, inputs, annotation.margins, full=True)
    results = batch.run(costed, options, codes, _others(batch.count, items) if items else None)
    rejections = {}
    if results.culprits:
        rejections = {item: results.culprits.pop(item) for item in partial_items(annotation, results)}
        items = sorted([*items, *rejections])
        batch.check(inputs, batch.finish(costed, options, codes, results), codes)
    if annotation.conflicts is not None:
        _check_entries(Agreement(annotation, inputs), _others(batch.count, items))
    if annotation.margins is not None:
        _keep_small_costs(annotation, inputs, options, results, items)
    return _PartialLoss(annotation, inputs, options, items, rejections).add_to(results) if items else results


def _surely_partial(annotation: Annotation) -> list[int]:
    """Items that the core need not try as full gold. It finds any others by itself, at the cost of a check."""
    batch = annotation.batch
    if not annotation.gold:
        return list(range(batch.count))
    if annotation.valued or not batch.model.alone:
        return []
    return batch.problem.items_with(annotation.codes, UNKNOWN, batch.count, PARTIAL_PROBES)


def _others(count: int, items: list[int]) -> list[int]:
    return sorted(set(range(count)).difference(items))


def _costs(annotation: Annotation, margins: Numbers | float, rows: Any, full: bool = False) -> Numbers:
    """For the items that `rows` indexes. In `full` gold, -100 is a value like any other."""
    codes, margins = annotation.codes[rows], margins[rows] if isinstance(margins, np.ndarray) else margins
    if not annotation.valued:
        return np.where(codes == 0, margins, 0.0)
    return margins * np.where(np.isfinite(codes) & (full | (codes != MISSING)), 1 - codes, 0)


def _with_costs(annotation: Annotation, inputs: Halves, margins: Numbers | float, full: bool = False) -> Halves:
    batch, scores = annotation.batch, annotation.batch.rows(inputs[0])
    if annotation.valued:
        return batch.shaped(scores + _costs(annotation, margins, slice(None), full)), inputs[1]
    costed = empty(scores.shape, DOUBLE)
    add_costs(scores, annotation.codes, np.ascontiguousarray(margins, DOUBLE), costed)
    return batch.shaped(costed), inputs[1]


def _largest_value(options: Options) -> float:
    return LARGEST_SUBTRACTED * (options.temperature or 1)


def _check_entries(agreement: Agreement, items: list[int]) -> None:
    if faults := agreement.faults(items):
        raise ValueError(item_name(min(faults), agreement.batch.shape) + faults[min(faults)] + GOLD_HINT)


def _keep_small_costs(
    annotation: Annotation, inputs: Halves, options: Options, results: Results, skipped: list[int]
) -> None:
    """A cost is lost in its sum with a huge score. Items of full gold that use one are solved with the two apart."""
    batch, scores = annotation.batch, annotation.batch.rows(inputs[0])
    on = annotation.codes != 0 if annotation.valued else annotation.is_on()
    places = np.flatnonzero(on | (batch.rows(results.marginals[0]) != 0))
    places = places[np.abs(scores.ravel()[places]) > _largest_value(options)]
    if not len(places):
        return
    from sparsemap._engine.extreme_loss import solve_full_loss  # It imports SciPy.

    items, positions = np.divmod(places, scores.shape[1])
    assert annotation.margins is not None
    for item in sorted({*items[batch.real[items, positions]].tolist()} - {*skipped}):
        costs = _costs(annotation, annotation.margins, item, full=True)
        solve_full_loss(batch, item, inputs, options, costs, annotation.codes[item], results)


class _PartialLoss:
    """`rejections` has the factors that the core blamed when it took each item's gold for full."""

    def __init__(
        self,
        annotation: Annotation,
        inputs: Halves,
        options: Options,
        items: list[int],
        rejections: dict[int, list[int]],
    ) -> None:
        self.annotation, self.batch, self.agreement = annotation, annotation.batch, Agreement(annotation, inputs)
        self.inputs, self.options, self.items, self.rejections = inputs, options._replace(margin=0.0), items, rejections
        self.margins = options.margin if annotation.margins is None else annotation.margins
        self.unmet: list[int] = []  # The items for which no bonus was enough.

    def add_to(self, results: Results) -> Results:
        batch, items = self.batch, self.items
        if faults := self.agreement.faults(items):
            self._raise_if_full(min(faults))
            _check_entries(self.agreement, items)
        costed = self.inputs
        if self.annotation.margins is not None or self.margins:
            costed = _with_costs(self.annotation, self.inputs, self.margins)
        best = batch.check(self.inputs, batch.solve(costed, self.options, items, results))
        agreeing = batch.new_results(best.marginals)
        agreeing.values.fill(0)
        agreeing = self._best_agreeing(agreeing)
        chosen = np.zeros(batch.shape, bool)
        chosen.flat[items] = True
        huge = chosen & ~(np.maximum(np.abs(best.values), np.abs(agreeing.values)) <= _largest_value(self.options))
        for item in sorted({*np.flatnonzero(huge).tolist(), *self.unmet}):
            self._solve_exactly(item, best, agreeing)
        return self._difference(best, agreeing, chosen)

    def _best_agreeing(self, results: Results) -> Results:
        batch, agreement, options = self.agreement.within, self.agreement, self.options
        scores, items, required = agreement.restricted(), self.items, agreement.required.of(self.items)
        inputs, bonuses = (batch.shaped(scores), self.inputs[1]), self._first_bonuses(required)
        # Neither an approximate answer nor real values show by themselves that the required parts can all be on.
        checked = self.annotation.valued or options.tol is not None or options.max_iter is not None
        if checked:
            self._check_agreement(required.owners())
        for turn in range(BONUS_ROUNDS):
            scores[required.places] = BONUS_GROWTH**turn * bonuses[required.items] * required.shares
            results = batch.solve(inputs, options, items, results)
            if results.culprits and results.status_of(item := min(results.culprits)) == Status.infeasible:
                self._raise_if_full(item)
                raise agreement.error(item, results.culprits[item])
            batch.check(self.inputs, results)
            if not len(required.items):
                break
            self._take_back(required, scores, results)
            items = self.unmet = agreement.unmet(required, results)
            if not items:
                break
            if not checked:
                self._check_agreement(items)
            required, checked = required.of(items), True
        if self.annotation.valued:  # A known value has a cost too, unless it is 0 or 1.
            known = np.where(self.batch.real[self.items], self.annotation.codes[self.items], 0)
            results.values.flat[self.items] += (_costs(self.annotation, self.margins, self.items) * known).sum(1)
        return results

    def _first_bonuses(self, required: Required) -> Numbers:
        """For each item, a few times the largest of its scores that are not extreme."""
        if not len(required.items):
            return np.empty(0)
        sizes, unit = np.abs(self.agreement.scores), self.options.temperature or 1
        largest: Numbers = np.where(self.batch.real & (sizes <= np.float64(MODERATE * unit)), sizes, 0).max(1)
        return FIRST_BONUS * (largest.astype(np.float64) + unit)

    def _take_back(self, required: Required, scores: Numbers, results: Results) -> None:
        """Turn the values under these scores, which hold the bonuses, into values under the caller's."""
        own = self.agreement.scores[required.places].astype(np.float64) - scores[required.places]
        with np.errstate(over="ignore"):  # Several fills can add up to less than the lowest float.
            self.batch.rows(results.values)[:, 0] += np.bincount(required.items, own * required.values, len(scores))

    def _check_agreement(self, items: list[int]) -> None:
        if items and (failed := self.agreement.disagreeing(items)):
            self._raise_if_full(min(failed))
            raise self.agreement.error(min(failed), failed[min(failed)])

    def _raise_if_full(self, item: int) -> None:
        """If only padding is unknown, the item's factors can say more exactly what is wrong."""
        batch, annotation = self.batch, self.annotation
        unknown = (annotation.codes[item] == annotation.unknown) & batch.real[item]
        if item in self.rejections and annotation.conflicts is None and not unknown.any():
            results = batch.new_results(self.inputs)._replace(culprits={item: self.rejections[item]})
            results.report[..., Column.STATUS] = Status.bad_gold
            batch.check(self.inputs, results, annotation.codes)

    def _solve_exactly(self, item: int, best: Results, agreeing: Results) -> None:
        from sparsemap._engine.extreme_loss import solve_partial_loss  # It imports SciPy.

        costs = _costs(self.annotation, self.margins, item)
        solve_partial_loss(self.agreement, item, self.options, costs, best, agreeing)

    def _difference(self, best: Results, agreeing: Results, chosen: Numbers) -> Results:
        rows = self.batch.rows
        for first, second in zip(best.marginals, agreeing.marginals, strict=True):
            if first is not None and second is not None and first.size:
                np.subtract(rows(first), rows(second), out=rows(first), where=chosen.all() or rows(chosen))
        best.values[chosen] = np.maximum(best.values[chosen] - agreeing.values[chosen], 0)
        stopped = chosen & (agreeing.report[..., Column.STATUS] == Status.stopped)
        best.report[stopped, Column.STATUS :] = agreeing.report[stopped, Column.STATUS :]
        starts = agreeing.report[..., Column.FACE]
        starts = np.where(chosen & (starts >= 0), starts + len(best.faces) // starts.itemsize, -1)
        best.faces.extend(agreeing.faces)
        return best._replace(report=np.concatenate([best.report, starts[..., None]], axis=-1))
