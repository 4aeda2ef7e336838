"""Seeded random factor graphs, together with their local polytopes written out."""

import itertools
from typing import NamedTuple

import numpy as np

import sparsemap as sm
from support.cases import VECTOR_RULES, matching, sequence, table, tree, vector
from support.reference import Polytope, bit_vectors

STRUCTURES = [
    *(tree(3, projective, single_root) for projective in (False, True) for single_root in (False, True)),
    matching(2, 3, False),
    matching(3, 3, False),
    matching(3, 2, True),
    sequence(3, 3, shared=True),
    sequence(3, 2, shared=False),
    table(2, 3),
]
VECTORS = [vector(name, n) for name in VECTOR_RULES for n in (3, 4)]
BOTH = np.array(bit_vectors(2, lambda _: True), float)


class RandomGraph(NamedTuple):
    size: int
    factors: list  # Each is a kind (a case, "pair" or "rows"), its literals, and the matrix and bounds of any rows.
    arrays: list  # The scores come first, and then each factor's extra scores.

    @classmethod
    def draw(cls, rng, scale=1.0, size=12, n_factors=4):
        factors, arrays = [], [scale * rng.normal(size=size)]
        for kind in rng.choice(["structure", "vector", "pair", "rows"], n_factors, p=[0.3, 0.4, 0.2, 0.1]):
            if kind == "pair":
                factors.append((kind, _literals(rng, size, (4, 2)), None))
                arrays.append(scale * rng.normal(size=4))
            elif kind == "rows":
                matrix = rng.normal(size=(2, 5))
                factors.append((kind, rng.permutation(size)[:5], (matrix, matrix @ rng.random(5))))
            else:
                options = STRUCTURES if kind == "structure" else VECTORS
                case = options[rng.integers(len(options))]
                factors.append((case, _literals(rng, size, case.parts[0].shape[1:]), None))
                arrays += case.draw(rng, scale=scale)[1:]
        return cls(size, factors, arrays)

    def _with_extras(self, arrays):
        extras = iter(arrays[1:])
        for kind, literals, constants in self.factors:
            count = 1 if kind == "pair" else 0 if kind == "rows" else len(kind.parts) - 1
            yield kind, literals, constants, list(itertools.islice(extras, count))

    def build(self, arrays=None, order=None, batch_dims=0):
        arrays = self.arrays if arrays is None else arrays
        graph = sm.FactorGraph(batch_dims)
        u, factors = graph.variable_from(arrays[0]), []
        for kind, literals, constants, extras in self._with_extras(arrays):
            scope = sm.Variables(u.store, literals.astype(np.int32))
            if kind == "pair":
                factors.append(sm.Pair(scope[:, 0], scope[:, 1], *extras))
            elif kind == "rows":
                factors.append(sm.Linear(scope, constants[0], upper=constants[1]))
            else:
                factors.append(kind.build(scope, *extras))
        for index in range(len(factors)) if order is None else order:
            graph.add(factors[index])
        return graph, u

    def written_out(self):
        """The arguments of the reference solvers."""
        polytopes, rows = [], []
        for kind, literals, constants, extras in self._with_extras(self.arrays):
            if kind == "pair":
                polytopes += [
                    Polytope(pair, BOTH, np.array([0, 0, 0, weight]))
                    for pair, weight in zip(literals, extras[0], strict=True)
                ]
            elif kind == "rows":
                rows.append((constants[0] @ np.eye(self.size)[literals], constants[1]))
            else:
                polytopes.append(kind.polytope([None, *extras], literals.ravel()))
        return self.arrays[0], polytopes, rows

    def assignments(self, candidates=None):
        """The candidates, by default every 0/1 assignment, and their scores. One that a factor rejects has -inf."""
        scores, polytopes, rows = self.written_out()
        bits = np.array(bit_vectors(self.size, lambda _: True), float) if candidates is None else candidates
        totals = (bits * np.where(bits == 0, 0, scores)).sum(1)
        for literals, vertices, gains in polytopes:
            seen = np.where(literals < 0, 1 - bits[:, ~literals], bits[:, literals])
            totals += np.where((seen[:, None] == vertices).all(2), gains, -np.inf).max(1)
        for matrix, upper in rows:
            totals[(bits @ matrix.T > upper).any(1)] = -np.inf
        return bits, totals


def _literals(rng, size, shape):
    """Mostly distinct variables, with some repeated or negated."""
    count = int(np.prod(shape))
    positions = rng.choice(size, count, replace=rng.random() < 0.1)
    return np.where(rng.random(count) < (0.3 if rng.random() < 0.3 else 0), ~positions, positions).reshape(shape)
