"""Lone factors of 30 to 200 words, or of 15 to 30 with siblings.

The certificate is a mixture of valid structures that gives the marginals, and whose structures are all the best under
the objective's gradient there. It is computed in extended precision, with stand-ins for the huge scores.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

import sparsemap as sm
from support.reference import best_path_score, grid_edges, in_band, siblings_of
from support.stress import best_scores
from support.stress.checks import TOLERANCE, check_gradient, check_value, join, split
from support.stress.scores import KINDS, ordinary, pick, spoil


class Family(NamedTuple):
    build: Callable  # This and `best_score` take the scores and any extra scores.
    best_score: Callable
    shapes: list
    groups: np.ndarray  # It broadcasts to the scores, and `spoil` says what it means.
    valid: Callable  # It takes a stack of structures, as parts, and checks them.
    extra_parts: Callable = None  # It takes the same stack, and returns the structures' extra parts.


def are_trees(arcs, projective, single_root):
    n = arcs.shape[1]
    words, chosen = np.arange(n), arcs.argmax(2)
    top = chosen
    for _ in range(n.bit_length()):
        top = np.take_along_axis(top, top, 1)
    valid = (arcs.sum(2) == 1).all() and (np.take_along_axis(chosen, top, 1) == top).all()
    valid &= not single_root or ((chosen == words).sum(1) == 1).all()
    heads = np.where(chosen == words, -1, chosen)
    return valid and not (projective and cross(np.minimum(heads, words), np.maximum(heads, words)))


def cross(starts, ends):
    first, last, other_first, other_last = starts[..., None], ends[..., None], starts[:, None], ends[:, None]
    return ((first < other_first) & (other_first < last) & (last < other_last)).any()


def are_span_trees(spans):
    count, n = spans.shape[:2]
    if not (np.triu(spans).sum((1, 2)) == 2 * n - 1).all():
        return False
    _, first, last = (index.reshape(count, -1) for index in np.nonzero(spans))
    return not cross(first, last + 1)


def are_paths(cells):
    path, *places = np.nonzero(cells)
    steps = np.diff(places)[:, np.diff(path) == 0]
    return cells[:, 0, 0].all() and cells[:, -1, -1].all() and ((steps >= 0) & (steps <= 1)).all()


def tree(rng, n, projective=False):
    options = {"single_root": bool(rng.random() < 0.6)}
    best = partial(best_scores.projective_tree if projective else best_scores.tree, **options)
    options["projective"] = projective
    return Family(partial(sm.DepTree, **options), best, [(n, n)], np.arange(n)[:, None], partial(are_trees, **options))


def sibling_tree(rng, n):
    # Each structure is stored with its triples, so the sentences are shorter than in the other families.
    n, single_root = min(n // 2, 30), bool(rng.random() < 0.6)

    def build(scores, siblings):
        return sm.DepTree(scores, projective=True, single_root=single_root, siblings=siblings)

    def triples(arcs):
        return np.array([siblings_of(np.where(own == np.arange(n), 0, own + 1)) for own in arcs.argmax(2)])

    best = partial(best_scores.sibling_tree, single_root=single_root)
    valid = partial(are_trees, projective=True, single_root=single_root)
    return Family(build, best, [(n, n), (n, n, n)], np.arange(n)[:, None], valid, triples)


def matching(rng, n):
    m, some = n + pick(rng, [0, 0, 7]), bool(rng.random() < 0.3)
    groups = np.array(-1) if some else np.arange(m) if m == n and rng.random() < 0.5 else np.arange(n)[:, None]

    def valid(pairs):
        return (pairs.sum(1) <= 1).all() and np.isin(pairs.sum(2), (0, 1) if some else 1).all()

    return Family(
        partial(sm.Matching, partial=some), partial(best_scores.matching, partial=some), [(n, m)], groups, valid
    )


def sequence(rng, n):
    k, shared = pick(rng, [2, 3, 5, 9]), rng.random() < 0.7

    def steps(tags):
        pairs = tags[:, :-1, :, None] * tags[:, 1:, None]
        return pairs.sum(1) if shared else pairs

    shapes = [(n, k), (k, k) if shared else (n - 1, k, k)]
    return Family(sm.Sequence, best_path_score, shapes, np.arange(n)[:, None], lambda t: (t.sum(2) == 1).all(), steps)


def counted(rng, n, build, best, shapes, extra_parts=None):
    count, exact = int(rng.integers(1, n // 2)), bool(rng.random() < 0.5)

    def valid(bits):
        return (bits.sum(1) == count if exact else bits.sum(1) <= count).all()

    build, best = partial(build, budget=count, exact=exact), partial(best, budget=count, exact=exact)
    return Family(build, best, shapes, np.array(0 if exact else -1), valid, extra_parts)


def highlights(rng, n):
    return counted(rng, n, sm.Highlights, best_scores.highlights, [(n,), (n - 1,)], lambda b: b[:, :-1] * b[:, 1:])


def budget(rng, n):
    return counted(rng, n, sm.Budget, best_scores.selection, [(n,)])


def span_tree(rng, n):
    return Family(sm.SpanTree, best_scores.span_tree, [(n, n)], np.array(0), are_span_trees)


def labelled_span_tree(rng, n):
    def best(scores):
        return best_scores.span_tree(scores.max(-1))

    def valid(spans):
        return spans.sum(-1).max() == 1 and are_span_trees(spans.sum(-1))

    return Family(partial(sm.SpanTree, labelled=True), best, [(n, n, pick(rng, [2, 4]))], np.array(0), valid)


def segments(rng, n):
    widths, k = pick(rng, [1, 2, 4]), pick(rng, [2, 3, 5])
    # For each position, the segments that cover it; a last row has those that run past the end.
    firsts, lasts, positions = np.arange(n)[:, None], np.arange(n)[:, None] + np.arange(widths), np.arange(n + 1)
    covers = (firsts <= positions[:, None, None]) & (positions[:, None, None] <= lasts)

    def valid(parts):
        return (np.tensordot(parts.sum(-1), covers, ((1, 2), (1, 2))) == (positions < n)).all()

    def steps(parts):
        labels = [own[own.any(1)] for own in parts.sum(2)]
        return np.array([own[:-1].T @ own[1:] for own in labels])

    if rng.random() < 0.3:
        return Family(sm.Segments, best_scores.segments, [(n, widths, k)], np.array(-1), valid)
    return Family(sm.Segments, best_scores.segments, [(n, widths, k), (k, k)], np.array(-1), valid, steps)


def alignment(rng, n):
    return Family(sm.Alignment, best_scores.alignment, [(n, n + int(rng.integers(-9, 9)))], np.array(-1), are_paths)


def limited_alignment(rng, n):
    steps, band = pick(rng, [("monotonic", None), ("monotonic", 3), ("dtw", 1), ("dtw", 4)])
    shape = (n, int(rng.integers(2, n if steps == "monotonic" else 2 * n)))
    allowed, best = in_band(*shape, band), best_scores.alignment if steps == "dtw" else best_scores.monotonic

    def valid(cells):
        return are_paths(cells) and not cells[:, ~allowed].any() and (steps == "dtw" or (cells.sum(2) == 1).all())

    build, groups = partial(sm.Alignment, steps=steps, band=band), np.arange(n)[:, None] if steps != "dtw" else -1
    return Family(build, lambda x: best(np.where(allowed, x, -np.inf)), [shape], np.array(groups), valid)


def random_dag(rng, n, count, reach):
    """A chain through all n nodes, and that many more edges, each to one of the next `reach` nodes."""
    tails = rng.integers(0, n - 1, count)
    heads = np.minimum(tails + 1 + rng.integers(0, reach, count), n - 1)
    return np.vstack([np.c_[tails, heads], np.c_[np.arange(n - 1), np.arange(1, n)]])


def path(rng, n):
    edges = grid_edges(n // 3, 8) if rng.random() < 0.4 else random_dag(rng, 2 * n, 4 * n, pick(rng, [3, 12, 2 * n]))
    nodes = np.eye(edges.max() + 1)

    def valid(parts):
        return (parts @ (nodes[edges[:, 0]] - nodes[edges[:, 1]]) == nodes[0] - nodes[-1]).all()

    best = partial(best_scores.path, edges=edges)
    return Family(partial(sm.Path, edges=edges), best, [(len(edges),)], np.array(-1), valid)


def ranking(rng, n):
    return Family(
        sm.Ranking, best_scores.ranking, [(n,)], np.array(0), lambda r: (np.sort(r) == np.arange(n) + 1).all()
    )


# Each family comes with its share of the cases, and with whether its time is cubic in the number of fractional parts.
FAMILIES = {
    "tree": (tree, 6, True),
    "projective tree": (partial(tree, projective=True), 2, True),
    "span tree": (span_tree, 2, True),
    "alignment": (alignment, 2, True),
    "matching": (matching, 3, True),
    "sequence": (sequence, 5, False),
    "highlights": (highlights, 2, False),
    "budget": (budget, 2, False),
    "ranking": (ranking, 1, False),
}
RICHER = {
    "labelled span tree": (labelled_span_tree, 1, True),
    "segments": (segments, 2, True),
    "siblings": (sibling_tree, 1, True),
}
PATHS = {"path": (path, 1, True), "monotonic or banded alignment": (limited_alignment, 1, True)}


def try_factor(rng, log, families=FAMILIES):
    """Returns what was checked. `log` collects the choices."""
    log["name"] = name = pick(rng, [name for name, (_, share, _) in families.items() for _ in range(share)])
    (make, _, cubic), kind, scale = families[name], pick(rng, KINDS), pick(rng, [1, 1, 1, 2, 4, 4, 10, 0.3, 0.05, 1e-6])
    temperature = pick(rng, [1.0] * 7 + [0.3, 3.0, 1e-3, 2.0**-30, 1e-12, 0.0])
    flat = cubic and (kind in ("zeros", "duplicated", "whole", "halves") or scale < 1)
    n = 30 + int(min(170, rng.exponential(2 if flat else 12 if cubic else 50)))
    n = int(rng.integers(30, 201)) if not flat and rng.random() < 0.01 else n
    log.update(n=n, kind=kind, scale=scale, temperature=temperature)
    family = make(rng, n)
    n_parts, shapes = int(np.prod(family.shapes[0])), family.shapes
    moderate = join([ordinary(rng, shape, kind, scale) for shape in shapes])
    groups = np.append(np.broadcast_to(family.groups, shapes[0]), np.full(len(moderate) - n_parts, -1))
    scores = spoil(rng, moderate, n_parts, groups, name != "ranking")
    log.update(levels=scores.sizes, shift=np.abs(scores.shift).max())
    # The reference replaces each level of huge scores by a smaller size that still outweighs the levels below it.
    # Three such levels fit in extended precision.
    # Ranks give larger sums, but they depend only on the scores' order once the gaps exceed n times the temperature.
    unit, ratio = (2.0**11, 4.0) if name == "ranking" else (2.0**10, 2.0**8)
    standing = scores.moderate.astype(np.longdouble)
    standing += sum(unit * ratio**rank * signs for rank, signs in enumerate(reversed(scores.signs)))

    def solve(flat):
        return family.build(*split(flat, shapes)).solve(temperature=temperature)

    best = family.best_score(*split(standing, shapes))
    if best == -np.inf:
        with pytest.raises(sm.InfeasibleError):
            solve(scores.whole())
        return "infeasible"
    solution = solve(scores.whole())
    marginals, mixture = solution.marginals, solution.distribution()
    parts, weights = mixture.parts[mixture.probabilities > 0], mixture.probabilities[mixture.probabilities > 0]
    assert family.valid(parts), "a structure is not valid"
    pieces = [parts] if family.extra_parts is None else [parts, family.extra_parts(parts)]
    vertices = np.concatenate([piece.reshape(len(parts), -1) for piece in pieces], axis=1)
    point = weights @ vertices
    assert max(abs(weights.sum() - 1), np.abs(point[:n_parts] - marginals.ravel()).max()) <= TOLERANCE, "infeasible"
    standing[:n_parts] -= temperature * marginals.ravel()
    used = np.flatnonzero(vertices.any(0))
    regrets = family.best_score(*split(standing, shapes)) - vertices[:, used] @ standing[used]
    assert weights @ regrets <= TOLERANCE, f"the duality gap is {weights @ regrets:.2g}"
    check_value(solution.value, scores, point, n_parts, temperature)
    if temperature < 1e-3:
        return "value"

    def multiply(direction):
        return solution.vjp(*split(direction, shapes))

    def both_marginals(flat):
        found = solve(flat)
        return found.marginals, found.extra_marginals

    smooth = check_gradient(rng, both_marginals, scores, marginals, multiply, temperature)
    return "gradient" if smooth else "kink"
