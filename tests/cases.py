"""One small instance of each factor, with all of its structures written out. The contract suite runs them all."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from reference import Polytope, arcs_of, bit_vectors, matchings, one_hot, trees

import sparsemap as sm


class Case(NamedTuple):
    name: str
    build: Callable  # from the scores and extra scores to the factor
    compact: list  # each structure
    parts: list  # for the scores and each extra, an array with one entry for each structure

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
    build = partial(sm.DepTree, projective=projective, single_root=single_root, packed=layout != "unpacked")
    return case(name, build, trees(n, projective, single_root), partial(arcs_of, layout=layout))


def matching(n, m, is_partial):
    build = partial(sm.Matching, partial=is_partial)
    return case(
        f"matching-{n}x{m}{'-partial' * is_partial}", build, matchings(n, m, is_partial), partial(one_hot, size=m)
    )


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
    tree(3, False, False, "unpacked"),
    *(matching(n, m, is_partial) for n, m in ((3, 3), (2, 4), (4, 3)) for is_partial in (False, True)),
    sequence(3, 4, shared=True),
    sequence(4, 3, shared=False),
    pairs(3),
    table(2, 3, 2),
    *(vector(name, 5) for name in VECTOR_RULES),
]
