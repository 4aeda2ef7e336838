"""One small instance of each factor, with all of its structures written out. The contract suite runs them all."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import sparsemap as sm
from support.reference import (
    Polytope,
    arcs_of,
    bit_vectors,
    indicator,
    matchings,
    one_hot,
    span_trees,
    trees,
    warping_paths,
)


class Case(NamedTuple):
    name: str
    build: Callable  # from the scores and extra scores to the factor
    compact: list  # each structure
    parts: list  # for the scores and each extra, an array with one entry for each structure

    @property
    def has_oracle(self):
        return self.name not in ("knapsack", "linear")

    @property
    def valued(self):
        return self.name.startswith(("custom", "ranking"))

    @property
    def vertices(self):
        return self.parts[0].reshape(len(self.compact), -1)

    def draw(self, rng, batch=(), scale=1.0):
        return [scale * rng.normal(size=batch + part.shape[1:]) for part in self.parts]

    def structure_scores(self, arrays, skip=0):
        total = np.zeros(len(self.compact))
        for part, array in zip(self.parts[skip:], arrays[skip:], strict=True):
            total += (part * np.where(part == 0, 0, array)).reshape(len(total), -1).sum(1)
        return total

    def polytope(self, arrays, literals=None):
        literals = np.arange(self.vertices.shape[1]) if literals is None else literals
        return Polytope(literals, self.vertices, self.structure_scores(arrays, skip=1))


def case(name, build, compact, *encoders):
    return Case(name, build, compact, [np.array([encode(c) for c in compact], float) for encode in encoders])


def tree(n, projective, single_root, layout="square"):
    name = f"tree{'-projective' * projective}{'-single' * single_root}-{layout}"
    build = partial(sm.DepTree, projective=projective, single_root=single_root)
    return case(name, build, trees(n, projective, single_root), partial(arcs_of, layout=layout))


def matching(n, m, is_partial):
    build = partial(sm.Matching, partial=is_partial)
    return case(
        f"matching-{n}x{m}{'-partial' * is_partial}", build, matchings(n, m, is_partial), partial(one_hot, size=m)
    )


def labelled_tree(n, n_labels, projective, layout):
    return case(
        f"tree-labelled{'-projective' * projective}-{layout}",
        partial(sm.DepTree, projective=projective, labelled=True),
        [
            np.column_stack([heads, labels])
            for heads in trees(n, projective, True)
            for labels in itertools.product(range(n_labels), repeat=n)
        ],
        lambda arcs: arcs_of(arcs[:, 0], layout)[..., None] * one_hot(arcs[:, 1], n_labels)[:, None],
    )


def within(budget, exact):
    return lambda count: count == budget if exact else count <= budget


def budgeted_matching(n, m, budget, exact):
    return case(
        f"matching-{n}x{m}-budget{'-exact' * exact}",
        partial(sm.Matching, budget=budget, exact=exact),
        [columns for columns in matchings(n, m, True) if within(budget, exact)(sum(c >= 0 for c in columns))],
        partial(one_hot, size=m),
    )


def highlights(n, budget, exact=False):
    return case(
        f"highlights-{budget}{'-exact' * exact}",
        partial(sm.Highlights, budget=budget, exact=exact),
        bit_vectors(n, lambda bits: within(budget or n, exact)(sum(bits))),
        np.array,
        lambda bits: np.multiply(bits[:-1], bits[1:]),
    )


def enumerating_oracle(*parts):
    def oracle(*scores):
        best = np.argmax(sum(np.tensordot(part, score, score.ndim) for part, score in zip(parts, scores, strict=True)))
        return parts[0][best] if len(parts) == 1 else tuple(part[best] for part in parts)

    return oracle


def custom(name, *parts):
    def build(scores, *extra, **options):
        batch_dims = scores.ndim - parts[0].ndim + 1
        return sm.Custom(scores, enumerating_oracle(*parts), *extra, batch_dims=batch_dims, **options)

    return Case(f"custom-{name}", build, list(parts[0]), list(parts))


def real_vertices(count, *shapes):
    """Sparse, not negative, and the first of them on a sphere, so that each is a vertex of their hull."""
    rng = np.random.default_rng(0)
    parts = [rng.random((count, *shape)) * (rng.random((count, *shape)) < 0.6) for shape in shapes]
    parts[0].reshape(count, -1)[np.arange(count), np.arange(count) % parts[0][0].size] += rng.random(count)
    parts[0] *= 2 / np.sqrt((parts[0] ** 2).sum(tuple(range(1, parts[0].ndim)), keepdims=True))
    return parts


def sequence(n, k, shared):
    def steps(tags):
        pairs = np.einsum("ti,tj->tij", one_hot(tags[:-1], k), one_hot(tags[1:], k))
        return pairs.sum(0, keepdims=True) if shared else pairs

    return case(
        f"sequence{'-shared' * shared}",
        lambda scores, start, end, transitions, **options: sm.Sequence(
            scores, transitions, start=start, end=end, **options
        ),
        list(itertools.product(range(k), repeat=n)),
        partial(one_hot, size=k),
        lambda tags: one_hot(tags, k)[0],
        lambda tags: one_hot(tags, k)[-1],
        steps,
    )


def pairs(n):
    return case(
        "pair",
        lambda scores, weights, **options: sm.Pair(scores[..., 0], scores[..., 1], weights, **options),
        [np.reshape(bits, (n, 2)) for bits in bit_vectors(2 * n, lambda _: True)],
        np.array,
        lambda both: both.prod(1),
    )


def table(*sizes):
    ends = np.cumsum((0, *sizes))
    return case(
        "table",
        lambda scores, cells: sm.Table([scores[..., a:b] for a, b in itertools.pairwise(ends)], cells),
        bit_vectors(ends[-1], lambda bits: all(sum(bits[a:b]) == 1 for a, b in itertools.pairwise(ends))),
        np.array,
        lambda bits: np.prod(np.meshgrid(*np.split(bits, ends[1:-1]), indexing="ij"), axis=0),
    )


VECTOR_RULES = {
    "budget": (partial(sm.Budget, budget=2), lambda bits: sum(bits) <= 2),
    "budget-exact": (partial(sm.Budget, budget=2, exact=True), lambda bits: sum(bits) == 2),
    "bits": (sm.BitVector, lambda _: True),
    "xor": (sm.Xor, lambda bits: sum(bits) == 1),
    "or": (sm.Or, any),
    "at-most-one": (sm.AtMostOne, lambda bits: sum(bits) <= 1),
    "imply": (sm.Imply, lambda bits: bits[-1] or not all(bits[:-1])),
    "xor-out": (sm.XorOut, lambda bits: sum(bits[:-1]) == bits[-1]),
    "or-out": (sm.OrOut, lambda bits: any(bits[:-1]) == bits[-1]),
    "and-out": (sm.AndOut, lambda bits: all(bits[:-1]) == bits[-1]),
    # Unit costs and a matrix of intervals have 0/1 vertices, so these can be enumerated too.
    "knapsack": (partial(sm.Knapsack, costs=0.5, budget=1), lambda bits: sum(bits) <= 2),
    "linear": (
        lambda scores, **options: sm.Linear(scores, np.tri(scores.shape[-1])[[1, -1]], [0, 1], [1, 2], **options),
        lambda bits: sum(bits[:2]) <= 1 and 1 <= sum(bits) <= 2,
    ),
}


def vector(name, n):
    build, rule = VECTOR_RULES[name]
    return case(name, build, bit_vectors(n, rule), np.array)


CASES = [
    *(tree(4, projective, single_root) for projective in (False, True) for single_root in (False, True)),
    tree(4, False, True, "root column"),
    tree(3, True, False, "root column"),
    *(matching(n, m, is_partial) for n, m in ((3, 3), (2, 4), (4, 3)) for is_partial in (False, True)),
    sequence(3, 4, shared=True),
    sequence(4, 3, shared=False),
    labelled_tree(3, 2, False, "square"),
    labelled_tree(3, 2, True, "root column"),
    budgeted_matching(3, 4, 2, exact=False),
    budgeted_matching(4, 3, 2, exact=True),
    highlights(6, 3),
    highlights(6, 3, exact=True),
    highlights(5, None),
    case("span-tree", sm.SpanTree, [indicator(spans, (5, 5)) for spans in span_trees(0, 4)], np.array),
    case("alignment", sm.Alignment, [indicator(path, (3, 4)) for path in warping_paths(2, 3)], np.array),
    case("ranking", sm.Ranking, list(itertools.permutations(range(1, 5))), np.array),
    custom("bits", np.array(bit_vectors(5, lambda bits: sum(bits) % 2 == 0), float)),
    custom("real", *real_vertices(14, (2, 3), (2,))),
    pairs(3),
    table(2, 3, 2),
    *(vector(name, 5) for name in VECTOR_RULES),
]
