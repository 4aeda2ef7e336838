"""Tag sequences in which a budget limits how often tag 0 occurs."""

from __future__ import annotations

from functools import partial

import numpy as np

from sparsemap._base.arrays import Array, Numbers, cast, library
from sparsemap._ext.base.tolerances import LARGEST_FOLDED
from sparsemap.errors import InfeasibleError
from sparsemap.factors.base import Factor
from sparsemap.factors.custom import Custom
from sparsemap.factors.highlights import Highlights
from sparsemap.factors.table import Table
from sparsemap.variables import Variables


def counted_sequence(tags: Variables, edges: Array, budget: int, exact: bool) -> list[Factor]:
    """Factors that together keep `tags`, of shape (n, k), in the hull of the sequences that meet the budget.

    `edges` is flat: k scores for the first tag, (n - 1, k, k) for the transitions, and k for the last tag.
    """
    n, k = tags.shape
    if (exact and budget > n) or (k == 1 and budget < n):
        raise InfeasibleError(f"no sequence of {n} positions and {k} tags meets a budget of {budget}")
    if k == 2 and abs(edges).max() <= LARGEST_FOLDED:
        return _as_highlights(tags, cast(edges, library(edges).float64), budget, exact)
    return [Custom(tags, partial(_best_sequence, budget=budget, exact=exact), edges)]


def _split(edges: Array, k: int) -> tuple[Array, Array, Array]:
    return edges[:k], edges[k:-k].reshape(-1, k, k), edges[-k:]


def _as_highlights(tags: Variables, edges: Array, budget: int, exact: bool) -> list[Factor]:
    """With two tags, a transition's score is a term for each of its ends, plus a bonus if both have tag 0."""
    xp, (start, steps, end) = library(edges), _split(edges, 2)
    leaving, entering = steps[:, :, 1], steps[:, 1, :] - steps[:, 1, 1:]
    bonus = steps[:, 0, 0] - leaving[:, 0] - entering[:, 0]
    own = xp.concatenate([start[None], entering]) + xp.concatenate([leaving, end[None]])
    return [Highlights(tags[:, 0], bonus, budget, exact), Table([tags], own)]


def _best_sequence(scores: Numbers, edges: Numbers, budget: int, exact: bool) -> tuple[Numbers, Numbers]:
    """Viterbi's algorithm over pairs of a tag and the count of tag 0 so far."""
    n, k = scores.shape
    start, steps, end = _split(edges, k)
    best = np.full((min(budget, n) + 1, k), -np.inf)
    best[0] = start
    previous = np.empty((n, *best.shape), np.intp)
    for position in range(n):
        if position:
            candidates = best[:, :, None] + steps[position - 1]
            previous[position], best = candidates.argmax(1), candidates.max(1)
        best += scores[position]
        best[1:, 0], best[0, 0] = best[:-1, 0], -np.inf
    best += end
    if exact:
        best[:-1] = -np.inf
    count, tag = divmod(int(best.argmax()), k)
    path = [tag]
    for position in range(n - 1, 0, -1):
        count -= path[-1] == 0
        path.append(previous[position, count, path[-1]])
    parts = np.eye(k)[path[::-1]]
    return parts, np.concatenate([parts[0], (parts[:-1, :, None] * parts[1:, None]).ravel(), parts[-1]])
