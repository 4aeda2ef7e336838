"""Solves an item whose scores differ too much in size for the compiled solvers.

A `Reduction` finds the face of the polytope that the huge scores choose, and leaves moderate scores that have the same
solution on it. The core solves those, with an exact penalty that keeps it on the face (Han and Mangasarian, 1979). The
objective value is then summed from the original scores without rounding.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from sparsemap._base.arrays import Numbers
from sparsemap._engine.extreme.multipliers import with_multipliers
from sparsemap._engine.extreme.reduction import MAX_MULTIPLE, Polytope, Reduction, TooClose, normalised
from sparsemap._engine.item import Answer, Item, Unsolved
from sparsemap._engine.options import LINEAR, Options
from sparsemap._ext.base.tolerances import (
    FINEST_COEFFICIENT,
    LARGEST_PRIORITY,
    LARGEST_SUM,
    MODERATE,
    ORACLE_RESOLUTION,
    PROGRAM_RESOLUTION,
    RESIDUAL,
    SAME_POINT,
)
from sparsemap._ext.driver.driver import Column, Export, Status

CloseGaps = Callable[[Numbers, Numbers, float], Numbers]  # See `Description`.


class Optimum(NamedTuple):
    """A solution. Its score is that of an exact point near it, the anchor, and a moderate rest."""

    answer: Answer
    anchor: Numbers
    rest: float


def polytope_of(item: Item, options: Options = LINEAR) -> Polytope:
    problem, best = item.problem, partial(item.best, options=LINEAR._replace(integral=options.integral))
    bounded = np.full(len(item.scores), not problem.valued)
    at_most_one = bounded & (np.arange(len(bounded)) < item.size)
    if problem.has_oracle and not problem.valued:
        return Polytope(best, True, 2 * item.places, ORACLE_RESOLUTION * item.places, bounded, at_most_one)
    spread = 1.0
    if problem.valued:
        signs = np.where(item.scores == -np.inf, -np.inf, np.random.default_rng(0).normal(size=len(bounded)))
        vertices = best(signs), best(np.where(signs == -np.inf, -np.inf, -signs))
        spread = np.abs(vertices)[:, : item.size].max() or 1.0
    reach = int(item.real.sum())
    resolution = ORACLE_RESOLUTION * reach if problem.has_oracle else PROGRAM_RESOLUTION
    finest = item.inspect(lambda export: export.finest)
    corner, leverage = partial(best, by_simplex=True), 16 / max(finest, FINEST_COEFFICIENT)
    # With real coefficients an edge can be very nearly level, and Newton's method is held to a smaller residual.
    precision = SAME_POINT if finest == 1 else SAME_POINT / 30
    return Polytope(best, False, reach, resolution, bounded, at_most_one, corner, spread, precision, leverage)


def solve_extreme(
    item: Item, options: Options, gold: Numbers | None, close_gaps: CloseGaps | None, costs: Numbers | None = None
) -> Answer:
    """`costs` take the place of the options' margin. Raises `Unsolved` or `TooClose`."""
    target, bias = np.zeros(len(item.scores)), np.zeros(len(item.scores))
    penalised = item.real & (np.arange(len(bias)) < item.size)
    if gold is not None:
        target = _gold_point(item, gold)
        bias = split_costs(item, options.margin * (1 - target[: item.size]) if costs is None else costs, options)
    answer, anchor, rest = find_optimum(
        item, options._replace(margin=0.0), bias, close_gaps, near=None if gold is None else target
    )
    point = answer.point
    value = exact_product(item.scores, anchor - target) + rest + float(bias @ (point - target))
    value -= options.temperature / 2 * float(((point - target) * penalised) @ (point + target))
    return answer._replace(point=point - target, value=value if gold is None else max(value, 0.0))


def split_costs(item: Item, costs: Numbers, options: Options) -> Numbers:
    """Add the extreme costs to the item's scores, and return the moderate ones as a bias."""
    costs = np.where(item.real, np.pad(costs, (0, len(item.real) - item.size)), 0.0)
    extreme = np.abs(costs) > MODERATE * (options.temperature or 1)
    item.scores += np.where(extreme, costs, 0.0)
    return np.where(extreme, 0.0, costs)


def find_optimum(
    item: Item,
    options: Options,
    bias: Numbers,
    close_gaps: CloseGaps | None,
    required: Numbers | None = None,
    near: Numbers | None = None,
) -> Optimum:
    """For the item's scores plus a moderate `bias`, among the points that score most under the `required` weights.

    The point `near` is the anchor if it can be.
    """
    temperature = options.temperature
    if close_gaps is not None:
        reduced = close_gaps(item.scores, item.real, 2 * item.real.sum() * (temperature + np.abs(bias).max() or 1))
        answer, anchor = item.solve(reduced + bias, options), item.best(reduced)
        return Optimum(answer, anchor, reduced @ (answer.point - anchor))
    if item.problem.n_parameters:  # Only the optimum has multipliers.
        options = options._replace(tol=None, max_iter=None)
    try:
        optimum = _reduce_scores(item, options, bias, required, near)
    except Unsolved as failure:
        if failure.answer.status != Status.unbounded or (required is not None and required.any()):
            raise
        optimum = _solve_unreduced(item, options, bias, item.inspect(partial(_lower_bounds, size=len(bias))))
    if item.problem.n_parameters:
        return optimum._replace(answer=with_multipliers(item, optimum.answer, bias, options.temperature, required))
    return optimum


def _reduce_scores(
    item: Item, options: Options, bias: Numbers, required: Numbers | None, near: Numbers | None
) -> Optimum:
    polytope, temperature = polytope_of(item, options), options.temperature

    def begin(slope: float) -> Reduction:
        reduction = Reduction(polytope, item.scores, slope, temperature * polytope.spread or 1)
        if required is not None and required.any():
            reduction.require(required)
        return reduction

    try:
        reduction = begin(temperature * polytope.spread + np.abs(bias).max())
        answer = _reduce_and_solve(item, reduction, bias, options)
        if reduction.traded and max(item.tilts, default=0) > PROGRAM_RESOLUTION:
            raise TooClose  # The face may be the wrong one.
    except TooClose:
        reduction = begin(0)  # The scores may not be too large after all.
        answer = _solve_on_face(item, reduction, bias, options)
    if reduction.anchor is None:
        return Optimum(answer, answer.point, 0.0)
    # What was taken out is the same all over the face, so an exact point of the face gives its score.
    anchor = near if near is not None and reduction.holds(near) else reduction.anchor
    return Optimum(answer, anchor, reduction.remainder @ (answer.point - anchor))


def _lower_bounds(export: Export, size: int) -> Numbers:
    lower, positions = np.zeros(size), export.variables()[2]
    lower[positions[positions >= 0]] = export.bounds()[0][positions >= 0]
    return lower


def _solve_unreduced(item: Item, options: Options, bias: Numbers, lower: Numbers) -> Optimum:
    """For a set that may have no best point to reduce the scores by. Its marginals can be as large as those.

    A fill may be raised, if the solution still keeps its variable at a lower bound of zero.
    """
    scores, unit = item.scores + bias, options.temperature or 1
    fills = (scores < -MODERATE * unit) & (scores > -np.inf) & (lower == 0)
    limit = LARGEST_SUM * unit if options.temperature else np.inf
    others = np.abs(scores[~fills & (scores > -np.inf)]).max(initial=unit)
    for tried in (np.where(fills, np.maximum(scores, -min(MODERATE / 8 * others, limit)), scores), scores):
        if np.abs(tried[tried > -np.inf]).max(initial=0) <= limit:
            answer = item.solve(tried, options)
            if not answer.point[tried != scores].any():
                return Optimum(answer, answer.point, 0.0)
    raise TooClose


def best_vertex(reduction: Reduction) -> Numbers:
    """For whole vertices."""
    while reduction.size > MODERATE and (reduction.take_multiples() or reduction.search()):
        pass
    vertex = reduction.best(reduction.remainder)
    if _largest_sum(reduction.polytope, reduction.remainder, vertex) > LARGEST_SUM:
        raise TooClose
    return vertex


def best_vertices(item: Item) -> Iterator[Numbers]:
    """A lone factor's structures from the best down, by the partition of Lawler (1972), with exact sums."""
    polytope, counter, parts = polytope_of(item), itertools.count(), np.arange(len(item.scores)) < item.size
    heap: list[tuple[Fraction, int, Numbers, Numbers]] = []

    def within(fixed: Numbers, scores: Numbers) -> Numbers | None:
        """`fixed` is 1 for the parts that must be on, and -1 for those that must be off."""
        reduction = Reduction(polytope, np.where((fixed < 0) | (item.scores == -np.inf), -np.inf, scores), 0, 1)
        try:
            return best_vertex(reduction) if reduction.require(fixed > 0) else None
        except Unsolved:
            return None

    def offer(fixed: Numbers) -> None:
        if (vertex := within(fixed, np.where(fixed > 0, 0, item.scores))) is not None:
            loss = sum((Fraction(-item.scores[i]) * int(vertex[i]) for i in np.flatnonzero(vertex)), Fraction())
            heapq.heappush(heap, (loss, next(counter), vertex, fixed.copy()))

    offer(np.zeros(len(parts)))
    while heap:
        _, _, vertex, fixed = heapq.heappop(heap)
        yield vertex
        free = (fixed == 0) & item.real & parts
        # The others lack one of its parts, or have them all and one more.
        for part in np.flatnonzero(free & (vertex == 1)):
            fixed[part] = -1
            offer(fixed)
            fixed[part] = 1
        while (larger := within(fixed, 1.0 * (free & (fixed == 0)))) is not None and (larger > vertex)[parts].any():
            part = np.argmax(larger > vertex)
            fixed[part] = 1
            offer(fixed)
            fixed[part] = -1


def exact_product(scores: Numbers, amounts: Numbers) -> float:
    """Huge scores cancel exactly. A sum past the largest float is infinite."""
    scores, amounts = np.ldexp(scores[amounts != 0], -64), amounts[amounts != 0]
    # Each half of a score's digits has an exact product with a small whole number.
    fractions, exponents = np.frexp(scores)
    high = np.ldexp(np.rint(np.ldexp(fractions, 26)), exponents - 26)
    return math.fsum(np.append(high * amounts, (scores - high) * amounts)) * 2.0**64


def _gold_point(item: Item, gold: Numbers) -> Numbers:
    """The core checks gold and finds its extra parts, and subtracts it from the solution."""
    scores = normalised(item.scores)
    scores[: item.size][scores[: item.size] > -np.inf] = 0
    point = item.solve(scores, LINEAR).point - item.solve(scores, LINEAR, gold).point
    point = np.where(np.abs(point - np.rint(point)) < SAME_POINT, np.rint(point), point)
    if gold.dtype.kind == "f":  # Beside huge scores, even its tiny entries count.
        point[: item.size] = np.where(item.real[: item.size], gold.ravel(), 0)
    return point


def _reduce_and_solve(item: Item, reduction: Reduction, bias: Numbers, options: Options) -> Answer:
    polytope, unit = reduction.polytope, reduction.unit
    while reduction.size > MODERATE * unit:
        if reduction.take_multiples():
            continue
        if not polytope.whole and (answer := _clear_winner(item, reduction, bias, options)):
            return answer
        if not reduction.search():
            break
    return _solve_on_face(item, reduction, bias, options)


def _solve_on_face(item: Item, reduction: Reduction, bias: Numbers, options: Options) -> Answer:
    """The priority gets more weight until the solution lies on the face."""
    polytope, unit, scores = reduction.polytope, reduction.unit, reduction.remainder + bias
    if reduction.size > LARGEST_SUM * unit:
        raise TooClose
    # The factor is no round number, so that whole scores do not tie with the priority.
    weight = 8.7 * (np.abs(scores).max() + options.temperature * polytope.spread or 1)
    approximate = options.tol is not None or options.max_iter is not None
    if approximate:
        weight *= polytope.reach
    for _ in range(round(math.log(LARGEST_PRIORITY, 8))):
        weighed = weight * reduction.priority + scores
        limit = LARGEST_SUM * unit if options.temperature or scores.any() else np.inf
        if np.abs(weighed).max() > limit or weight > reduction.ceiling:
            break
        answer = item.solve(weighed + reduction.forbidden, options)
        if _largest_sum(polytope, weighed, answer.point) > limit:
            break
        if approximate or _is_on_face(item, reduction, weighed, options, answer.point):
            return answer
        weight *= 8
    if approximate:  # An exact solve needs less weight, and its point has none of the huge scores that it avoids.
        return _solve_on_face(item, reduction, bias, options._replace(tol=None, max_iter=None))
    raise TooClose


def _is_on_face(item: Item, reduction: Reduction, scores: Numbers, options: Options, point: Numbers) -> bool:
    """A heavy priority magnifies the rows' residual. A point that then misses the face is judged by a finer solve."""
    if reduction.confirms(point):
        return True
    heaviest = np.abs(reduction.priority).max()
    if reduction.polytope.whole or heaviest <= MAX_MULTIPLE:
        return False
    finer = item.run(scores + reduction.forbidden, options._replace(tol=RESIDUAL / heaviest, reduced=True))
    same = finer.status == Status.solved and np.abs(finer.point - point).max() <= SAME_POINT
    return bool(same) and reduction.confirms(finer.point)


def _largest_sum(polytope: Polytope, scores: Numbers, point: Numbers) -> float:
    """An oracle adds up a whole structure's scores, and a graph's rows only a few."""
    total, largest = np.abs(scores) @ np.abs(point) / polytope.spread, np.abs(scores).max()
    return float(max(largest, total if polytope.whole else min(total, 16 * largest)))


def _clear_winner(item: Item, reduction: Reduction, bias: Numbers, options: Options) -> Answer | None:
    """The best vertex is the solution if it stays the best under the objective's gradient there, shaken both ways."""
    vertex, polytope = reduction.best(reduction.remainder), reduction.polytope
    slopes = reduction.remainder + bias
    slopes[: item.size] -= options.temperature * vertex[: item.size]
    shake = reduction.blur * reduction.noise(len(slopes)) * item.real
    for sign in (1, -1):
        if np.abs(reduction.best(slopes + sign * shake) - vertex).max() > SAME_POINT * polytope.spread:
            return None
    answer = item.solve(reduction.weighed(slopes), options._replace(temperature=0.0, tol=None, max_iter=None))
    if not options.list_structures:
        answer.report[Column.FACE] = -1
    return answer
