"""Factors and graphs of every kind, for the files in tests/stored. It uses only what every format's release has.

`python -m support.stored_samples tests/stored/samples-N.pickle` stores them, for a new format N.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from scipy import sparse

import sparsemap as sm

LENGTHS = np.array([4, 3])
MASK = np.array([[True, False, True, True], [True, True, True, False]])


def draw(*shape):
    """Scores that depend on no random generator."""
    return np.sin(np.arange(1, np.prod(shape) + 1) ** 2.0).reshape(shape)


def signs_of_both(scores, extra):
    return np.sign(scores), 1.0 * (extra > 0)


# Each takes scores or variables of the given shape, after a batch axis of 2.
FACTORS = {
    "tree": ((4, 4), lambda x: sm.DepTree(x, LENGTHS, single_root=False)),
    "root column": ((4, 5), lambda x: sm.DepTree(x, mask=MASK, projective=True)),
    "labelled tree": ((4, 5, 2), lambda x: sm.DepTree(x, LENGTHS, labelled=True)),
    "spans": ((4, 4), lambda x: sm.SpanTree(x, LENGTHS)),
    "sequence": ((4, 3), lambda x: sm.Sequence(x, draw(3, 3), start=draw(3), end=draw(2, 3), mask=MASK)),
    "transitions by position": ((4, 2), lambda x: sm.Sequence(x, draw(3, 2, 2), lengths=LENGTHS)),
    "transitions by item": ((4, 2), lambda x: sm.Sequence(x, draw(2, 1, 2, 2))),
    "matching": ((4, 4), lambda x: sm.Matching(x, (LENGTHS, None), mask=(None, MASK))),
    "partial matching": ((3, 4), lambda x: sm.Matching(x, partial=True)),
    "matching with a budget": ((3, 4), lambda x: sm.Matching(x, budget=[1, 2], exact=True)),
    "alignment": ((4, 3), lambda x: sm.Alignment(x, (LENGTHS, None))),
    "highlights": ((4,), lambda x: sm.Highlights(x, 0.5, 2, True, lengths=LENGTHS)),
    "ranking": ((4, 3), lambda x: sm.Ranking(x, dim=-2, mask=MASK[..., None])),
    "budget": ((4, 3), lambda x: sm.Budget(x, 2, exact=True, dim=-2)),
    "budget by item": ((4,), lambda x: sm.Budget(x, np.array([1, 2]), mask=MASK)),
    "knapsack": ((4,), lambda x: sm.Knapsack(x, 1 + draw(4), [0.5, 1.0], lengths=LENGTHS)),
    "linear": ((4,), lambda x: sm.Linear(x, draw(2, 4), upper=0.1, mask=MASK)),
    "sparse linear": ((4,), lambda x: sm.Linear(x, sparse.csr_array(np.tri(4)), 0.25, 1.0)),
    "pair": ((4, 2), lambda x: sm.Pair(x[..., 0], x[..., 1], draw(4), lengths=LENGTHS)),
    "table": ((5,), lambda x: sm.Table([x[..., :2], x[..., 2:]], draw(2, 3))),
    "custom": ((4,), lambda x: sm.Custom(x, signs_of_both, draw(2, 3), batch_dims=x.ndim - 1, lengths=LENGTHS)),
    **{
        kind.__name__: ((4,), lambda x, kind=kind: kind(x, lengths=LENGTHS))
        for kind in (sm.BitVector, sm.Xor, sm.Or, sm.AtMostOne, sm.Imply, sm.XorOut, sm.OrOut, sm.AndOut)
    },
}


class Named(sm.Budget):
    """A user's subclass, with a constructor and a slot of its own."""

    __slots__ = ("name",)

    def __init__(self, scores, name):
        super().__init__(scores, 1)
        self.name, self.format = name, "the user's"


class Parser(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scores = torch.nn.Parameter(torch.tensor(draw(2, 4, 4)))
        self.tree, self.graph = sm.DepTree(self.scores, LENGTHS), sm.FactorGraph(1)
        self.arcs = self.graph.variable_from(self.scores)
        self.graph.add(sm.DepTree(self.arcs))
        self.graph.add(sm.Budget(self.arcs, 1, dim=0))

    def forward(self):
        self.graph.solve()
        return self.arcs.value + self.tree.solve().marginals


def in_graph(scores, build):
    graph = sm.FactorGraph(1)
    graph.add(build(graph.variable_from(scores)))
    return graph


def solved_graph():
    """It has masks, slices, negation, variables without scores, and updates that change the batch size."""
    graph = sm.FactorGraph(1)
    u, v = graph.variable_from(draw(2, 4, 3), MASK[..., None]), graph.variable(3)
    graph.add(sm.AtMostOne(u, dim=1))
    graph.add(sm.Or([~u[0], v]))
    pair = graph.add(sm.Pair(u[2], v, draw(2, 3)))
    graph.update(u, draw(3, 4, 3), MASK[[0, 1, 1], :, None])
    graph.update(pair, draw(3, 3))
    graph.solve()
    graph.title = "the user's"
    return {"graph": graph, "u": u, "v": v, "negated": ~u[:, 1], "pair": pair}


def samples():
    alone = {name: build(draw(2, *shape)) for name, (shape, build) in FACTORS.items()}
    pieces, parser = solved_graph(), Parser()
    parser()
    return {
        "alone": alone,
        "tensors": {name: build(torch.tensor(draw(2, *shape))) for name, (shape, build) in FACTORS.items()},
        "graphs": {name: in_graph(draw(2, *shape), build) for name, (shape, build) in FACTORS.items()},
        # Which piece comes first decides the order in which they are all restored.
        "pieces": {first: pickle.dumps({first: pieces[first], **pieces}) for first in pieces},
        "subclass": Named(draw(4), "one of four"),
        "module": parser,
    }


if __name__ == "__main__":
    from support import stored_samples  # Pickles must not name the module __main__.

    Path(sys.argv[1]).write_bytes(pickle.dumps(stored_samples.samples()))
