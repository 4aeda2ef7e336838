"""Graphs that put one case beside other factors.

The case's variables come first, and then two that it does not cover. Every neighbour is made to accept one
assignment, the witness, so that the graph is feasible and has a gold.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

import sparsemap as sm
from support import cases
from support.random_graphs import BOTH, RandomGraph
from support.reference import bit_vectors


class Setting(NamedTuple):
    case: cases.Case
    witness: np.ndarray
    shared: np.ndarray  # A few of the case's variables. The witness has 0 or 1 there, as most factors require.
    outside: np.ndarray  # The two variables that the case does not cover.

    @property
    def scope(self):
        return np.append(self.shared, self.outside[0])


def budget(setting, rng):
    count = int(setting.witness[setting.scope].sum())
    vertices = bit_vectors(len(setting.scope), lambda bits: sum(bits) <= count)
    return cases.case("budget", partial(sm.Budget, budget=count), vertices, np.array, padding=None), setting.scope, None


def pairs(setting, rng):
    first, last = setting.shared[[0, -1]]
    literals = [(first, ~setting.outside[0]), (~last if setting.case.zero_one else last, setting.outside[1])]
    if first != last:
        literals.append((first, last))
    return "pair", np.array(literals), None


def linear(setting, rng):
    scope = rng.permutation(len(setting.witness))[:6]
    matrix = rng.normal(size=(2, len(scope)))
    return "rows", scope, (matrix, matrix @ setting.witness[scope] + 0.1)


def compiled_oracle(setting, rng):
    """Highlights with an exact budget, which has extra scores and which only its oracle describes."""
    count = int(setting.witness[setting.scope].sum())
    return cases.highlights(len(setting.scope), count, exact=True), setting.scope, None


def python_oracle(setting, rng):
    parity = setting.witness[setting.scope].sum()
    vertices = bit_vectors(len(setting.scope), lambda bits: sum(bits) % 2 == parity % 2)
    return cases.custom("parity", np.array(vertices, float)), setting.scope, None


def itself(setting, rng):
    """The same factor again, with extra scores of its own."""
    return setting.case, own_literals(setting.case), None


NEIGHBOURS = {
    "budget": [budget],
    "pairs": [pairs],
    "linear": [linear],
    "compiled-oracle": [compiled_oracle],
    "python-oracle": [python_oracle],
    "crowd": [itself, budget, pairs, compiled_oracle],
}


def own_literals(case):
    return np.arange(case.vertices.shape[1]).reshape(case.parts[0].shape[1:])


def beside(case, neighbours, rng):
    """The graph, the witness, and every assignment that joins one of the case's structures to two bits."""
    vertices = case.vertices
    structure = vertices[rng.integers(len(vertices))]
    varying = np.flatnonzero(np.isin(structure, (0, 1)) & (np.ptp(vertices, axis=0) > 0))
    witness, outside = np.append(structure, [1, 0]), len(structure) + np.arange(2)
    setting = Setting(case, witness, rng.permutation(varying)[:4], outside)

    factors = [(case, own_literals(case), None), *(neighbour(setting, rng) for neighbour in neighbours)]
    arrays = [rng.normal(size=len(witness))]
    arrays[0][setting.scope] += 1  # The shared variables should want to be on, so that the neighbours matter.
    for kind, literals, _ in factors:
        if kind == "pair":
            arrays.append(rng.normal(size=len(literals)))
        elif kind != "rows":
            arrays += kind.draw(rng)[1:]
    candidates = np.array([np.append(vertex, bits) for vertex in vertices for bits in BOTH])
    return RandomGraph(len(witness), factors, arrays), witness, candidates
