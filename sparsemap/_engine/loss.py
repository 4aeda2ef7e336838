"""The loss: the best objective value with costs on the parts that gold rules out, less the best that agrees with gold.

Full gold is one point, which the core checks and subtracts in a single solve. Partial gold takes a second solve, over
the structures that agree with it. The gradient is the difference of the two solutions, and so is its own Jacobian.
"""

from __future__ import annotations

import numpy as np

from sparsemap._base.arrays import Numbers, item_name
from sparsemap._engine.agreement import Agreement, partial_items
from sparsemap._engine.failures import GOLD_HINT
from sparsemap._engine.forms import MISSING
from sparsemap._engine.gold import Annotation
from sparsemap._engine.layout import Halves
from sparsemap._engine.options import Options
from sparsemap._engine.results import Results
from sparsemap._ext.base.tolerances import LARGEST_SUBTRACTED, MODERATE
from sparsemap._ext.base.tuning import BONUS_GROWTH, BONUS_ROUNDS, FIRST_BONUS
from sparsemap._ext.driver.driver import Column, Status


def find_losses(annotation: Annotation, inputs: Halves, options: Options) -> Results:
    """The values are the losses, and the marginals their gradients. Raises if an item fails.

    If some gold is partial, the report has one more column. It says where the face of the second solve starts.
    """
    batch, codes = annotation.batch, annotation.codes
    if not annotation.gold:
        everything = list(range(batch.count))
        return _PartialLoss(annotation, inputs, options, everything).add_to(batch.new_results(inputs))
    costed = inputs
    if annotation.margins is not None:
        costed = _with_costs(annotation, inputs, _costs(annotation, annotation.margins, full=True))
    results = batch.run(costed, options, codes)
    items = partial_items(annotation, results) if results.culprits else []
    rejections = {item: results.culprits.pop(item) for item in items}
    batch.check(inputs, batch.finish(costed, options, codes, results), codes)
    if annotation.conflicts is not None:
        _check_entries(Agreement(annotation, inputs), sorted(set(range(batch.count)) - set(items)))
    if annotation.margins is not None:
        _keep_small_costs(annotation, inputs, options, results, items)
    if not items:
        return results
    return _PartialLoss(annotation, inputs, options, items, rejections).add_to(results)


def _costs(annotation: Annotation, margins: Numbers | float, full: bool = False) -> Numbers:
    """In `full` gold, -100 is a value like any other."""
    codes = annotation.codes
    if not annotation.valued:
        costs: Numbers = (codes == 0) * margins
        return costs
    return margins * np.where(np.isfinite(codes) & (full | (codes != MISSING)), 1 - codes, 0)


def _with_costs(annotation: Annotation, inputs: Halves, costs: Numbers) -> Halves:
    batch = annotation.batch
    return batch.shaped(np.add(batch.rows(inputs[0]), costs, dtype=np.float64)), inputs[1]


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
    places = np.flatnonzero((annotation.codes != 0) | (batch.rows(results.marginals[0]) != 0))
    places = places[np.abs(scores.ravel()[places]) > _largest_value(options)]
    if not len(places):
        return
    from sparsemap._engine.extreme_loss import solve_full_loss  # It imports SciPy.

    items, positions = np.divmod(places, scores.shape[1])
    assert annotation.margins is not None
    costs = _costs(annotation, annotation.margins, full=True)
    for item in sorted({*items[batch.real[items, positions]].tolist()} - {*skipped}):
        solve_full_loss(batch, item, inputs, options, costs[item], annotation.codes[item], results)


class _PartialLoss:
    """`rejections` has the factors that the core blamed when it took each item's gold for full."""

    def __init__(
        self,
        annotation: Annotation,
        inputs: Halves,
        options: Options,
        items: list[int],
        rejections: dict[int, list[int]] | None = None,
    ) -> None:
        self.annotation, self.batch, self.agreement = annotation, annotation.batch, Agreement(annotation, inputs)
        self.inputs, self.options, self.items, self.rejections = inputs, options._replace(margin=0.0), items, rejections
        margins = options.margin if annotation.margins is None else annotation.margins
        self.costs = _costs(annotation, margins) if annotation.margins is not None or options.margin else None
        self.unmet: list[int] = []  # The items for which no bonus was enough.

    def add_to(self, results: Results) -> Results:
        batch, items = self.batch, self.items
        if faults := self.agreement.faults(items):
            self._raise_if_full(min(faults))
            _check_entries(self.agreement, items)
        costed = self.inputs if self.costs is None else _with_costs(self.annotation, self.inputs, self.costs)
        best = batch.check(self.inputs, batch.solve(costed, self.options, items, results))
        agreeing = self._best_agreeing(batch.new_results(best.marginals))
        chosen = np.zeros(batch.shape, bool)
        chosen.flat[items] = True
        huge = chosen & ~(np.maximum(np.abs(best.values), np.abs(agreeing.values)) <= _largest_value(self.options))
        for item in sorted({*np.flatnonzero(huge).tolist(), *self.unmet}):
            self._solve_exactly(item, best, agreeing)
        return self._difference(best, agreeing, chosen)

    def _best_agreeing(self, results: Results) -> Results:
        batch, agreement, options = self.batch, self.agreement, self.options
        scores, items, pulled = agreement.restricted(), self.items, agreement.with_bonus(self.items)
        inputs, bonuses = (batch.shaped(scores), self.inputs[1]), self._first_bonuses(pulled)
        # Neither an approximate answer nor real values show by themselves that the required parts can all be on.
        checked = self.annotation.valued or options.tol is not None or options.max_iter is not None
        if checked:
            self._check_agreement(pulled)
        for _ in range(BONUS_ROUNDS):
            for item in pulled:
                positions, _, shares = agreement.targets(item)
                scores[item, positions] = bonuses[item] * shares
                bonuses[item] *= BONUS_GROWTH
            results = batch.solve(inputs, options, items, results)
            if results.culprits and results.status_of(item := min(results.culprits)) == Status.infeasible:
                self._raise_if_full(item)
                raise agreement.error(item, results.culprits[item])
            batch.check(self.inputs, results)
            for item in pulled:
                results.values.flat[item] += self._without_bonus(item, scores[item])
            marginals = batch.rows(results.marginals[0])
            items = pulled = [item for item in pulled if not agreement.is_met(item, marginals[item])]
            if not pulled:
                break
            if not checked:
                self._check_agreement(pulled)
                checked = True
        self.unmet = pulled
        return results

    def _first_bonuses(self, items: list[int]) -> dict[int, float]:
        """A few times the largest of an item's scores that are not extreme."""
        if not items:
            return {}
        temperature, bonuses = self.options.temperature, {}
        largest = MODERATE * (temperature or 1)
        for item in items:
            sizes = np.abs(self.agreement.scores[item][self.batch.real[item]], dtype=np.float64)
            bonuses[item] = FIRST_BONUS * (float(sizes.max(initial=0, where=sizes <= largest)) + (temperature or 1))
        return bonuses

    def _without_bonus(self, item: int, scores: Numbers) -> float:
        """What turns a value under these scores into one under the caller's scores and costs."""
        positions, values, _ = self.agreement.targets(item)
        own = self.agreement.scores[item, positions].astype(np.float64) - scores[positions]
        with np.errstate(over="ignore"):  # Several fills can add up to less than the lowest float.
            return float((own if self.costs is None else own + self.costs[item, positions]) @ values)

    def _check_agreement(self, items: list[int]) -> None:
        if items and (failed := self.agreement.disagreeing(items)):
            self._raise_if_full(min(failed))
            raise self.agreement.error(min(failed), failed[min(failed)])

    def _raise_if_full(self, item: int) -> None:
        """If only padding is unknown, the item's factors can say more exactly what is wrong."""
        batch, annotation = self.batch, self.annotation
        unknown = (annotation.codes[item] == annotation.unknown) & batch.real[item]
        if self.rejections and annotation.conflicts is None and not unknown.any():
            results = batch.new_results(self.inputs)._replace(culprits={item: self.rejections[item]})
            results.report[..., Column.STATUS] = Status.bad_gold
            batch.check(self.inputs, results, annotation.codes)

    def _solve_exactly(self, item: int, best: Results, agreeing: Results) -> None:
        from sparsemap._engine.extreme_loss import solve_partial_loss  # It imports SciPy.

        costs = np.zeros(self.batch.model.layout.size) if self.costs is None else self.costs[item]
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
