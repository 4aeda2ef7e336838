"""Structured layers and graphs under torch's precisions, modes, compiler, workers and devices.

Each is compared with its plain eager call in float64, which the other suites check against enumeration.
"""

import multiprocessing
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support.layers import (
    LAYERS,
    RAGGED,
    both_passes,
    k_best,
    loss,
    matching,
    weighted_sum,
)
from support.pretend_device import Remote, Transfers
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import sparsemap as sm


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
    torch.compile(block, backend=record)(scores)
    assert operations == [torch.sin, torch.cos]


def test_the_first_compiled_call_warns_of_nothing():
    script = """
import warnings, torch, sparsemap as sm
compiled = torch.compile(lambda x: sm.DepTree(x).solve().distribution().parts, backend="eager")
with warnings.catch_warnings(record=True) as caught:
    compiled(torch.zeros(3, 3))
print([str(warning.message) for warning in caught if warning.category is UserWarning])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120) == "[]\n"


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
    sm.set_num_threads(2)  # The batches have enough work to start the thread pool, both before the fork and after it.
    try:
        expected = [all_layers(scores) for scores in data]
        loader = DataLoader(
            data, batch_size=None, collate_fn=all_layers, num_workers=2, multiprocessing_context="fork", timeout=120
        )
        assert_close(list(loader), expected, atol=0, rtol=0)
    finally:
        sm.set_num_threads(None)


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
