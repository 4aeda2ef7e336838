"""Stored factors and graphs of each format behave as those that are built afresh."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.stored_samples import FACTORS, Named, Parser, draw, in_graph, samples, solved_graph

import sparsemap as sm

STORED = Path(__file__).parent
SOURCES = {
    **{path.stem: lambda path=path: pickle.loads(path.read_bytes()) for path in sorted(STORED.glob("samples-*"))},
    "stored again": lambda: pickle.loads(pickle.dumps(pickle.loads((STORED / "samples-1.pickle").read_bytes()))),
    "copied": lambda: copy.deepcopy(samples()),
}


@pytest.fixture(scope="module", params=SOURCES)
def opened(request):
    return SOURCES[request.param]()


@pytest.mark.parametrize("name", FACTORS)
def test_every_factor(opened, name):
    shape, build = FACTORS[name]
    fresh = build(draw(2, *shape))
    expected, gold = fresh.solve(), fresh.argmax()
    for factor in (opened["alone"][name], opened["tensors"][name], copy.copy(opened["alone"][name])):
        assert type(factor) is type(fresh)
        assert set(vars(factor)) <= {*vars(fresh), "_axis", "_extras", "_packed"}  # These have defaults.
        assert_allclose(factor.solve().marginals, expected.marginals, atol=1e-9)
        assert_allclose(factor.solve().value, expected.value, atol=1e-9)
        assert_allclose(factor.argmax(), gold, atol=1e-9)
        if fresh.describe().has_map:
            assert_allclose(factor.loss(gold), fresh.loss(gold), atol=1e-9)
    assert_allclose(opened["graphs"][name].solve().marginals, in_graph(draw(2, *shape), build).solve().marginals)


@pytest.mark.parametrize("first", ["graph", "u", "v", "negated", "pair"])
def test_a_graph_and_its_pieces_stay_together(opened, first):
    both = pickle.loads(opened["pieces"][first]), solved_graph()
    assert repr(both[0]["graph"]) == repr(both[1]["graph"])
    assert both[0]["graph"].title == "the user's"
    for name in ("u", "v", "negated"):
        assert_allclose(*(pieces[name].value for pieces in both), atol=1e-9)
    assert_allclose(*(pieces["graph"].solve().extra_marginals[pieces["pair"]] for pieces in both))
    for pieces in both:
        graph = pieces["graph"]
        graph.update(pieces["pair"], np.ones(3))
        graph.add(sm.Xor([pieces["v"], graph.variable_from(draw(3, 2))]))
        graph.solve()
    assert_allclose(*(pieces["negated"].value for pieces in both))


def test_a_subclass_keeps_its_attributes(opened):
    for factor in (opened["subclass"], copy.copy(opened["subclass"])):
        assert (type(factor), factor.name, factor.format, factor.exact) == (Named, "one of four", "the user's", False)
        assert_allclose(factor.solve().marginals, sm.Budget(draw(4), 1).solve().marginals)


def test_a_modules_factors_follow_its_parameters(opened):
    both = copy.deepcopy(opened["module"]), Parser()
    for module in both:
        module.load_state_dict({"scores": torch.tensor(-draw(2, 4, 4))})
        module().square().sum().backward()
    torch.testing.assert_close(both[0](), both[1]())
    torch.testing.assert_close(both[0].scores.grad, both[1].scores.grad)


def test_solutions_and_distributions_of_format_1():
    stored = pickle.loads((STORED / "solutions-1.pickle").read_bytes())
    for name, (alone, joined, distribution) in stored.items():
        shape, build = FACTORS[name]
        scores = draw(2, *shape)
        for solution, fresh in ((alone, build(scores).solve()), (joined, in_graph(scores, build).solve())):
            assert_allclose(solution.marginals, fresh.marginals, atol=1e-9)
            assert_allclose(solution.vjp(scores), fresh.vjp(scores), atol=1e-8)
        for mixture in (distribution, alone.distribution()):
            assert_allclose(mixture.expectation(mixture.parts), alone.marginals, atol=1e-8)


class OwnState(sm.DepTree):
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "scratch"}


class LessState(sm.DepTree):
    def __getstate__(self):
        return {name: value for name, value in super().__getstate__().items() if name != "scratch"}


@pytest.mark.parametrize("kind", [OwnState, LessState])
def test_a_subclass_may_leave_attributes_out(kind):
    tree = kind(draw(4, 4), 3)
    tree.scratch = lambda: None
    twin = pickle.loads(pickle.dumps(tree))
    assert not hasattr(twin, "scratch")
    assert_array_equal(twin.argmax(), tree.argmax())


@pytest.mark.parametrize("name", ["graph", "u", "pair"])
def test_a_newer_format_asks_for_an_upgrade(name):
    piece = solved_graph()[name]
    state = piece.__getstate__()
    state["_sparsemap"]["format"] += 1
    with pytest.raises(ValueError, match=r"stored in format 3.*upgrade sparsemap"):
        object.__new__(type(piece)).__setstate__(state)
