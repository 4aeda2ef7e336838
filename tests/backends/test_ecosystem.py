"""Structured layers and graphs under torch's precisions, modes, compiler, workers and devices.

Each is compared with its plain eager call in float64, which the other suites check against enumeration.
"""

import copy
import multiprocessing
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from numpy.testing import assert_array_equal
from support.cases import each_case
from support.layers import (
    LAYERS,
    RAGGED,
    both_passes,
    custom,
    k_best,
    loss,
    matching,
    one_hot_of_best,
    tree,
    weighted_sum,
)
from support.pretend_device import Remote, Transfers
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import sparsemap as sm


@pytest.fixture(params=LAYERS)
def layer(request):
    return request.param


@pytest.fixture
def scores(rng):
    """Exact in bfloat16."""
    return torch.tensor(0.5 * rng.normal(size=(3, 4, 4))).bfloat16().double()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_half_precision(layer, scores, dtype, autocast):
    def projected(x):
        with torch.autocast("cpu", dtype):
            return layer(x @ torch.eye(4))

    output, gradient = both_passes(projected, scores.float()) if autocast else both_passes(layer, scores.to(dtype))
    assert output.dtype == (torch.float32 if layer in (matching, loss, k_best) else dtype)
    eps = torch.finfo(dtype).eps
    assert_close((output.double(), gradient.double()), both_passes(layer, scores), atol=4 * eps, rtol=2 * eps)


def test_autocast_leaves_float32_scores_alone(layer, scores):
    with torch.autocast("cpu", torch.bfloat16):
        found = both_passes(layer, scores.float())
    assert_close(found, both_passes(layer, scores.float()), atol=0, rtol=0)


def test_inference_mode_leaves_nothing_behind_that_breaks_training(layer, scores):
    with torch.inference_mode():
        output = layer(scores.clone())
    assert_close(output, both_passes(layer, scores)[0])


def test_func_transforms(layer, scores):
    _, gradient = both_passes(layer, scores)
    assert_close(torch.func.grad(lambda x: weighted_sum(layer(x)))(scores), gradient)
    tangent = scores.cos()
    assert_close(torch.func.jvp(lambda x: weighted_sum(layer(x)), (scores,), (tangent,))[1], (gradient * tangent).sum())


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer not in RAGGED])
def test_vmap(layer, scores):
    assert_close(torch.vmap(layer)(torch.stack([scores, -scores])), torch.stack([layer(scores), layer(-scores)]))


@pytest.mark.parametrize("layer", RAGGED)
def test_vmap_refuses_distributions(layer, scores):
    with pytest.raises(RuntimeError, match="vmap"):
        torch.vmap(layer)(torch.stack([scores, -scores]))


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(layer, scores, reentrant):
    def block(x):
        return layer(x.sin()).sin()

    found = both_passes(lambda x: checkpoint(block, x, use_reentrant=reentrant), scores)
    assert_close(found, both_passes(block, scores))


@pytest.fixture
def fresh_compiler():
    torch.compiler.reset()
    yield
    torch.compiler.reset()


@pytest.mark.usefixtures("fresh_compiler")
def test_tracing_with_changing_shapes(layer, rng):
    def block(x):
        return layer(x.sin())

    compiled = torch.compile(block, backend="eager")
    for shape in ((2, 4, 4), (3, 5, 5), (4, 6, 6)):
        scores = torch.tensor(rng.normal(size=shape))
        assert_close(both_passes(compiled, scores), both_passes(block, scores))


@pytest.mark.usefixtures("fresh_compiler")
def test_the_compiler_gets_only_the_callers_operations(scores):
    def block(x):
        graph = sm.FactorGraph(batch_dims=1)
        arcs = graph.variable_from(torch.sin(x))
        graph.add(sm.DepTree(arcs[::-1]))
        return torch.cos(graph.solve().distribution().entropy())

    def record(module, _):
        operations.extend(node.target for node in module.graph.nodes if node.op.startswith("call"))
        return module

    operations = []
    torch.compile(tree, backend="eager")(scores)  # until its first solve, the library does not know of the compiler
    torch.compile(block, backend=record)(scores)
    assert operations == [torch.sin, torch.cos]


@pytest.mark.skipif(not shutil.which("g++"), reason="the default backend compiles C++")
@pytest.mark.usefixtures("fresh_compiler")
def test_the_default_backend(scores):
    def block(x):
        graph = sm.FactorGraph(batch_dims=1)
        arcs = graph.variable_from(x.sin())
        graph.add(sm.DepTree(arcs, [4, 3, 2]))
        graph.add(sm.Budget(arcs, 2, dim=0))
        return graph.solve().marginals

    assert_close(both_passes(torch.compile(block), scores), both_passes(block, scores))


def test_calls_from_several_threads(scores):
    with ThreadPoolExecutor(4) as callers:
        found = list(callers.map(both_passes, LAYERS * 8, [scores] * len(LAYERS) * 8))
    assert_close(found, [both_passes(layer, scores) for layer in LAYERS] * 8, atol=0, rtol=0)


def all_layers(scores):
    return [both_passes(layer, scores) for layer in LAYERS]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_data_loader_workers(rng):
    data = torch.tensor(0.3 * rng.normal(size=(2, 16, 10, 10)))
    sm.set_num_threads(2)  # with enough work to start the pool, before the fork and after it
    try:
        expected = [all_layers(scores) for scores in data]
        loader = DataLoader(
            data, batch_size=None, collate_fn=all_layers, num_workers=2, multiprocessing_context="fork", timeout=120
        )
        assert_close(list(loader), expected, atol=0, rtol=0)
    finally:
        sm.set_num_threads(None)


COPIERS = pytest.mark.parametrize(
    "copier", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["deep", "pickle"]
)


@COPIERS
@each_case()
def test_copies_of_factors_and_solutions(case, copier, rng):
    factor = case.build(*map(torch.tensor, case.draw(rng, (2,))))
    solution = factor.solve()
    assert_array_equal(copier(factor).solve().marginals, solution.marginals)
    assert_array_equal(copier(solution).vjp(solution.marginals), solution.vjp(solution.marginals))


@COPIERS
def test_copies_of_a_custom_factor_and_its_distribution(copier, scores):
    factor = sm.Custom(scores, one_hot_of_best, batch_dims=1)
    assert_close(copier(factor).solve().marginals, custom(scores))
    distribution = copier(factor.solve().distribution())
    assert_close(distribution.expectation(distribution.parts), custom(scores))


class Constrained(nn.Module):
    """Keeps one graph, on a parameter, and solves it in each call."""

    def __init__(self, scores):
        super().__init__()
        self.scores = nn.Parameter(scores)
        self.graph = sm.FactorGraph(batch_dims=1)
        self.arcs = self.graph.variable_from(self.scores)
        self.graph.add(sm.DepTree(self.arcs))
        self.graph.add(sm.Budget(self.arcs, 1, dim=0))

    def forward(self):
        self.graph.solve()
        return self.arcs.value


@COPIERS
def test_the_copy_of_a_module_solves_its_own_graph(scores, copier):
    module = Constrained(scores.clone())
    twin = copier(module)
    for each in (module, twin):
        weighted_sum(each()).backward()
    assert_close(twin.scores.grad, module.scores.grad)
    twin.load_state_dict({"scores": -scores})
    assert_close(twin(), Constrained(-scores)())
    assert_close(module(), Constrained(scores)())


def transfers_of(layer, scores):
    with Transfers() as transfers:
        output, gradient = both_passes(layer, Remote(scores))
    assert_close((output.local, gradient.local), both_passes(layer, scores))
    return transfers.log


def test_another_device_makes_one_round_trip_in_each_pass(scores):
    there_and_back = [("down", (3, 4, 4)), ("up", (3, 4, 4))]
    assert transfers_of(lambda x: sm.DepTree(x).solve().marginals, scores) == [
        *there_and_back,
        ("up", (3,)),
        *there_and_back,
    ]


def test_transfers_do_not_grow_with_the_batch(layer, scores):
    few, many = (transfers_of(layer, scores.repeat(copies, 1, 1)) for copies in (1, 5))
    assert [direction for direction, _ in few] == [direction for direction, _ in many]


def test_changing_the_scores_after_the_solve_leaves_the_gradient(layer, scores):
    def overwriting(x):
        inner = x.clone()
        output = layer(inner)
        inner.detach().numpy()[:] = 7  # which autograd cannot see
        return output

    assert_close(both_passes(overwriting, scores), both_passes(layer, scores))


def test_changing_lengths_and_gold_after_the_solve_leaves_the_gradient(scores):
    def overwriting(x, fill):
        lengths, gold = torch.tensor([4, 3, 2]), torch.arange(4)
        factor = sm.DepTree(x, lengths)
        output = factor.solve().marginals + factor.loss(gold)
        fill(lengths), fill(gold)
        return output

    assert_close(*(both_passes(lambda x, f=fill: overwriting(x, f), scores) for fill in (torch.zero_, torch.clone)))


def test_changing_the_marginals_in_place_gives_their_right_gradient(layer, scores):
    assert_close(both_passes(lambda x: layer(x).mul_(3), scores), both_passes(lambda x: 3 * layer(x), scores))


def test_changing_the_marginals_in_place_stops_the_gradient_of_the_value(scores):
    solution = sm.DepTree(scores.requires_grad_()).solve()
    solution.marginals.mul_(3)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        solution.value.sum().backward()


@pytest.mark.parametrize("library", [torch.Tensor.numpy, torch.Tensor.clone])
def test_changing_the_status_leaves_the_face(scores, library):
    solution = sm.DepTree(library(scores)).solve()
    expected = solution.vjp(scores)
    for array in (solution.marginals, solution.value, solution.gap, solution.iterations, solution.converged):
        array[...] = 0
    assert_array_equal(solution.vjp(scores), expected)
