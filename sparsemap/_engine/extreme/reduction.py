"""Reduces scores of very different sizes to moderate ones that have the same solution.

Huge scores decide on which face of the polytope the solution lies, and within that face they are constant or nearly
so. They are taken out from the largest down. Each step finds a part of the scores that is constant on a smaller face,
shows with the MAP oracle that the solution lies on that face, and subtracts the part without any rounding. What is
left is the remainder, and a vector of small whole numbers, the priority, whose maximisers are the face.

This is lexicographic optimisation by weights, as in Sherali (1982). Replacing large scores by small whole ones with the
same maximisers is the idea of Frank and Tardos (1987); the patterns that are tried here are the library's own.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sparsemap._base.arrays import Numbers
from sparsemap._ext.base.tolerances import (
    BLURRIEST,
    EXACT_ENOUGH,
    LARGEST_PRIORITY,
    LARGEST_SUM,
    NEW_DIRECTION,
    SAME_POINT,
    SMALLEST_FRACTION,
)

# These bound the search for a pattern in the scores. Each step is proven by the oracle, whichever pattern it tries.
MAX_MULTIPLE = 16  # The largest score is at most this multiple of a common unit.
MAX_ROUNDS = 40  # The parts that are in doubt are looked for this many times.
MAX_TIED = 1000  # The vertices that tie use at most this many different scores.
MAX_DENOMINATOR = 720  # A fractional vertex has an exact score if its entries have denominators up to this.
CLUSTER_GAPS = (2.0**-10, 2.0**-20, 2.0**-5)  # Scores count as alike within these shares of the largest.
LEADS = (2.0**-6, 2.0**-10, 2.0**-14, 2.0**-18)  # Tied vertices lead the rest by these shares of the largest score.


class Polytope(NamedTuple):
    """What a reduction knows of the feasible set."""

    best: Callable[[Numbers], Numbers]  # The oracle, which gives a vertex with the highest score.
    whole: bool  # Whether the vertices are whole numbers.
    reach: float  # The most that two vertices differ by, summed over their entries.
    resolution: float  # The smallest change that `best` notices, relative to the largest score.
    nonnegative: Numbers  # For each entry, whether it is so in every vertex.
    at_most_one: Numbers
    corner: Callable[[Numbers], Numbers] | None = None  # It gives a vertex where `best` may stop between tied ones.
    spread: float = 1.0  # The size of a vertex's entries.
    precision: float = SAME_POINT  # The error of those entries, relative to their size.
    leverage: float = 1.0  # How far a change of one entry can move the others.


class TooClose(Exception):
    """Huge scores compete by margins that rounding hides."""


class Reduction:
    """`slope` bounds what the rest of the objective, such as the penalty, adds to any score.

    The solution must be right to a small share of `unit`, as a change of the scores.
    """

    def __init__(self, polytope: Polytope, scores: Numbers, slope: float, unit: float) -> None:
        self.polytope, self.forbidden = polytope, np.where(scores == -np.inf, -np.inf, 0)
        self.remainder, self.priority = np.where(scores == -np.inf, 0, scores), np.zeros(len(scores))
        self.anchor: Numbers | None = None  # A vertex of the face, once anything has been taken out.
        self.ceiling = math.inf  # The priority stands for scores of at least this size, and must hold below it.
        self.traded = False  # Whether the face takes more to describe than parts that are on or off.
        self._off = np.zeros(len(scores), bool)  # These parts are off all over the face, but not forbidden.
        self._levels: list[Numbers] = []  # The priority's terms, each of which is at its best on the face.
        self._slack = slope * polytope.reach * polytope.leverage
        self.unit, self._weight, self._rng = unit, 4.0, np.random.default_rng(0)

    @property
    def size(self) -> float:
        """The size of the largest score that is left."""
        return float(np.abs(self.remainder).max(initial=0))

    def search(self) -> bool:
        """Take something out by the steps that need more oracle calls than `take_multiples`, if possible."""
        return (
            any(map(self._take_constant_clusters, CLUSTER_GAPS))
            or self._take_decided_parts()
            or self._take_largest_cluster()
            or any(map(self._take_ties, LEADS))
        )

    def best(self, scores: Numbers) -> Numbers:
        """The best vertex of the face."""
        while self._weight * np.abs(self.priority).max() * self.polytope.resolution <= BLURRIEST:
            vertex = self.polytope.best(self.weighed(scores))
            if self.holds(vertex):
                return vertex
            if not self.priority.any():
                break
            self._weight *= 4
        raise TooClose

    def weighed(self, scores: Numbers) -> Numbers:
        """The scores that `best` last needed to keep the oracle on the face."""
        weighed: Numbers = self._weight * self.priority + normalised(scores) + self.forbidden
        return weighed

    def require(self, parts: Numbers) -> bool:
        """Before any step: keep to the vertices that have most of these parts. Returns whether they have all.

        The parts may have weights in place of booleans.
        """
        self.priority = parts.astype(float)
        self._levels.append(1.0 * parts)
        self.anchor = self.polytope.best(self.priority + self.forbidden)
        return bool((self.anchor[parts != 0] == 1).all())

    def holds(self, point: Numbers) -> bool:
        """Whether the point lies on the face."""
        if (anchor := self.anchor) is None:
            return True
        allowed = bool((np.abs(point[self.forbidden < 0]) <= SAME_POINT).all())
        return allowed and all(self._matches(weights, point, anchor) for weights in self._levels)

    def confirms(self, point: Numbers) -> bool:
        """As `holds`, for the final answer. Through a tiny coefficient, even a trace of a part can matter."""
        return self.holds(point) and bool((point[self._off] <= SAME_POINT / self.polytope.leverage).all())

    def noise(self, size: int) -> Numbers:
        """Random numbers that are not near zero."""
        noise: Numbers = self._rng.uniform(0.5, 1, size) * self._rng.choice([-1, 1], size)
        return noise

    @property
    def margin(self) -> float:
        """A lead that nothing smaller than the scores can overturn, and that the oracle can see."""
        return max(self._slack, self.blur)

    @property
    def blur(self) -> float:
        """The smallest change of a score that the oracle notices on this face."""
        return float(self.polytope.resolution * self.size * max(1, self._weight * np.abs(self.priority).max() / 4))

    def _matches(self, weights: Numbers, point: Numbers, best: Numbers) -> bool:
        """Whether the point scores as much as the best one, under whole weights."""
        return bool(
            weights @ (best - point)
            <= (10 + 0.01 * np.abs(weights).max()) * self.polytope.precision * self.polytope.spread
        )

    def _narrow(self, weights: Numbers, vertex: Numbers) -> None:
        """Shrink the face to where the whole weights are highest, as they are at the vertex."""
        self.anchor, below, above = vertex, weights < 0, weights > 0
        at_bounds = np.where(
            below, self.polytope.nonnegative & (vertex == 0), self.polytope.at_most_one & (vertex == 1)
        )
        if at_bounds[weights != 0].all() and self.ceiling < math.inf:
            self._off |= below
        elif at_bounds[weights != 0].all():
            # Each weighed part is at its bound all over the face. A ban costs no precision, unlike a priority.
            self.forbidden[below], self.priority[below], weights = -np.inf, 0, 1.0 * above
        if weights.any() and not self._matches(weights, self.best(-weights), vertex):
            factor = 1.0
            # Any more than enough to keep a maximiser on the face keeps all of them on it.
            while self.priority.any() and not self.holds(
                self.polytope.best((factor - 0.5) * self.priority + weights + self.forbidden)
            ):
                factor *= 2
                if factor * np.abs(self.priority).max() > LARGEST_PRIORITY:
                    raise TooClose
            self.priority = factor * self.priority + weights
            self.traded |= not at_bounds[weights != 0].all()
            self._levels.append(weights)

    def _take(self, weights: Numbers, remainder: Numbers, certain: bool) -> bool:
        """Take out a positive multiple of the weights, if the solution is sure to maximise them."""
        vertex, margin = self.best(weights), self.margin
        # Tiny coefficients can make the margin useless. The solve then has to show that less would have been enough.
        if unproven := margin > self.size / 64 > LARGEST_SUM / 1024 * self.unit:
            margin = self.size / 64
        if not certain and not self._matches(weights, self.best(self.remainder - margin * weights), vertex):
            return False
        self.ceiling = min(self.ceiling, margin) if unproven else self.ceiling
        self._narrow(weights, vertex)
        self.remainder = np.where(self.forbidden == 0, remainder, 0)
        return True

    def take_multiples(self) -> bool:
        """Fills, shifts and whole numbers are small multiples of one unit, give or take much smaller scores."""
        count, near = 1, 1 / (4 * self.polytope.reach + 16)
        while True:
            unit = self.size / count
            rest = np.fmod(self.remainder, unit)
            rest -= unit * np.rint(rest / unit)
            worst = rest[np.argmax(np.abs(rest))] / unit
            if abs(worst) <= near:
                break
            factors = np.arange(2, MAX_MULTIPLE // count + 1)
            factors = factors[np.abs(factors * worst - np.rint(factors * worst)) <= near]
            if not len(factors):
                return False
            count *= int(factors[0])
        others = self._slack + abs(worst) * unit * self.polytope.reach * self.polytope.leverage
        certain = others < unit * (0.75 if self.polytope.whole else SMALLEST_FRACTION)
        return self._take(np.rint(self.remainder / unit), rest, certain)

    def _take_constant_clusters(self, gap: float) -> bool:
        """Subtract a common value from each cluster whose total is the same all over the face, as a word's is."""
        labels, values = _clusters(self.remainder, gap * self.size)
        constant = (np.abs(values) > self.size / 16) & (np.bincount(labels) > 1)
        while constant.any():
            weights = (self.noise(len(values)) * constant)[labels]
            vertex = self.best(weights)
            varying = constant & (np.abs(np.bincount(labels, vertex - self.best(-weights))) > SAME_POINT)
            if not varying.any():
                self.remainder, self.anchor = self.remainder - (values * constant)[labels], vertex
                return True
            # Where most totals vary, the scores have no such pattern, and more rounds would be wasted.
            if 2 * varying.sum() > constant.sum() + 2:
                break
            constant &= ~varying
        return False

    def _take_decided_parts(self) -> bool:
        """A part is decided if the best vertex keeps it on, or off, when its score is moved against that."""
        vertex, large = self.best(self.remainder), np.abs(self.remainder) > 16 * self.margin
        allowed = self.forbidden == 0
        # Small scores are mostly in doubt, and finding that out takes many rounds unless they are few.
        large = allowed & (large | (4 * large.sum() > 3 * np.count_nonzero(self.remainder[allowed]) > allowed.sum()))
        signs = large * (
            1.0 * (self.polytope.at_most_one & (vertex == 1)) - (self.polytope.nonnegative & (vertex == 0))
        )
        rounds = MAX_ROUNDS + int(self.polytope.reach) if self.polytope.whole else MAX_ROUNDS
        for _ in range(rounds):
            if not self.remainder[signs != 0].any():
                break
            doubtful = (signs != 0) & (self.best(self.remainder - self.margin * signs) != vertex)
            if not doubtful.any():
                self._narrow(signs, vertex)
                self.remainder = np.where(signs == 0, self.remainder, 0)
                return True
            signs[doubtful] = 0
        return False

    def _take_largest_cluster(self) -> bool:
        value = self.remainder[np.argmax(np.abs(self.remainder))]
        members = np.abs(self.remainder / value - 1) <= CLUSTER_GAPS[0]
        return self._take(np.sign(value) * members, self.remainder - value * members, False)

    def _take_ties(self, lead: float) -> bool:
        """Take out all large scores, if the vertices that come within this lead of the best tie, or nearly so.

        Scores that are alike count as one. The differences between those vertices, in how much of each score they
        use, are found one by one. The exact scores of the differences stay behind in the remainder.
        """
        lead, gaps = lead * self.size, list[float]()
        labels, values = _clusters(self.remainder, lead / (64 * self.polytope.reach) ** 2)
        values[np.abs(values) < lead / (64 * self.polytope.reach)] = 0
        rest, large = self.remainder - values[labels], np.flatnonzero(values)
        others = self._slack + np.abs(rest).max() * self.polytope.reach * self.polytope.leverage
        if max(4 * others, 64 * self.blur) > lead or not 0 < len(large) <= MAX_TIED:
            return False
        self.polytope = self.polytope._replace(best=self.polytope.corner or self.polytope.best)
        untied = values + lead / 64 * self.noise(len(values)) * (values != 0)  # Each answer is a vertex.
        vertex, differences = self.best(untied[labels]), np.empty((0, len(large)))
        while True:
            shake = np.zeros(len(values))
            shake[large] = _outside(differences, self.noise(len(large)))
            found = [self.best((untied + sign * lead * shake)[labels]) - vertex for sign in (1, -1)]
            found = [np.bincount(labels, difference)[large] for difference in found]
            found = [
                difference for difference in found if np.abs(_outside(differences, difference)).max() > NEW_DIRECTION
            ]
            if not found:
                break
            gap = _exact_score(values[large], found[0])
            if abs(gap) > min(EXACT_ENOUGH * self.unit, lead / 64):
                return False
            differences, gaps = np.vstack([differences, found[0]]), [*gaps, gap]
        behind = np.zeros(len(values))
        behind[large] = np.linalg.lstsq(differences, np.array(gaps), rcond=None)[0] if gaps else 0
        self._narrow(((values - behind) / lead)[labels], vertex)
        self.remainder = np.where(self.forbidden == 0, rest + behind[labels], 0)
        return True


def _exact_score(values: Numbers, amounts: Numbers) -> float:
    """The score of a difference between vertices, despite the solver's error; infinite if that cannot be told."""
    used = np.abs(amounts) > SAME_POINT
    exact, amounts = [Fraction(value) for value in values[used]], amounts[used]
    if (score := _rational_score(exact, amounts)) is not None:
        return float(score / 2**20) * 2**20
    # A real coefficient can end an edge anywhere. Its length is then inexact, which matters unless the edge is level.
    if _rational_score(exact, amounts / np.abs(amounts).max()) == 0:
        return 0.0
    # Small multiples of one unit tie by design, even where the vertices have any coordinates.
    alike = all((value / max(exact, key=abs)).denominator <= MAX_MULTIPLE for value in exact)
    return 0.0 if alike and abs(normalised(values[used]) @ amounts) <= SAME_POINT else math.inf


def _rational_score(values: list[Fraction], amounts: Numbers) -> Fraction | None:
    """None unless the amounts are simple fractions, but for the solver's error."""
    fractions = [Fraction(amount).limit_denominator(MAX_DENOMINATOR) for amount in amounts]
    if np.abs(amounts - np.array(fractions, float)).max() > SAME_POINT:
        return None
    return sum(map(operator.mul, values, fractions), Fraction())


def _outside(rows: Numbers, vector: Numbers) -> Numbers:
    """The part of the vector that is orthogonal to the rows."""
    basis = np.linalg.qr(rows.T)[0]
    outside: Numbers = vector - basis @ (basis.T @ vector)
    return outside


def normalised(scores: Numbers) -> Numbers:
    """Scaled by a power of two, which is exact, so that the largest finite one is about 1."""
    scaled: Numbers = np.ldexp(scores, -math.frexp(np.abs(scores).max(initial=0, where=scores > -np.inf))[1])
    return scaled


def _clusters(scores: Numbers, gap: float) -> tuple[Numbers, Numbers]:
    """Each score's cluster, and a value in each that can be subtracted from the others exactly, or else 0."""
    order = np.argsort(scores)
    ordered, labels = scores[order], np.empty(len(scores), int)
    opens = np.append(True, ordered[1:] / 2 - ordered[:-1] / 2 > gap / 2)
    labels[order] = np.cumsum(opens) - 1
    lowest, highest = ordered[opens], ordered[np.append(opens[1:], True)]
    return labels, np.where(np.abs(highest / 2 - lowest / 2) < np.abs(lowest) / 8, lowest, 0)
