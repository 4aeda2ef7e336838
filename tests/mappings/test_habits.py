"""What every mapping has in common with softmax: shapes, masks, NaN, precisions, errors and threads."""

import _thread
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.mapping_cases import MAPPINGS, MAPPINGS_AND_RANKS, ON_DEVICE, each

import sparsemap as sm

every_mapping = each("mapping", MAPPINGS_AND_RANKS)
both_routes = pytest.mark.usefixtures("route")


def both_passes(mapping, scores, grad, **options):
    scores = torch.as_tensor(scores).detach().requires_grad_()
    p = mapping(scores, **options)
    return p.detach(), torch.autograd.grad(p, scores, torch.as_tensor(grad))[0]


@every_mapping
@pytest.mark.parametrize("dim", [0, 1, -2, 2])
def test_any_dim(rng, mapping, dim):
    scores, mask = rng.normal(size=(3, 11, 4)), rng.random((11, 4)) < 0.8
    masked = np.where(mask, scores, -np.inf)
    expected = np.apply_along_axis(mapping, dim, masked)
    assert_allclose(mapping(scores, dim=dim, mask=mask), expected, atol=1e-14)
    p = mapping(torch.tensor(scores), dim=dim, mask=torch.tensor(mask))
    assert p.is_contiguous()
    assert_allclose(p, expected, atol=1e-14)


@both_routes
@every_mapping
@pytest.mark.parametrize("n", [5, 70, 600])
def test_hidden_scores_are_as_if_absent(rng, mapping, n):
    scores, grad, mask = 0.3 * rng.normal(size=n), rng.normal(size=n), np.arange(n) % 3 != 1
    expected = np.zeros((2, n))
    expected[:, mask] = both_passes(mapping, scores[mask], grad[mask])
    grad[~mask] = np.inf
    for fill, options in ((-np.inf, {}), (np.nan, {"mask": mask}), (np.inf, {"mask": torch.tensor(mask)})):
        results = np.stack(both_passes(mapping, np.where(mask, scores, fill), grad, **options))
        assert_allclose(results, expected, atol=1e-11)
        assert not results[:, ~mask].any()


@both_routes
@every_mapping
@pytest.mark.parametrize("n", [3, 45, 700])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_stays_in_its_row_and_a_masked_row_is_zero(rng, mapping, n, dtype):
    scores, grad = rng.normal(size=(2, 6, n)).astype(dtype)
    scores[1, 0], scores[2, -1], scores[3, 1], scores[4:] = np.nan, np.nan, np.inf, -np.inf
    scores[5, n // 2] = np.nan
    clean = both_passes(mapping, scores[0], grad[0])
    for result, expected in zip(both_passes(mapping, scores, grad), clean, strict=True):
        assert_allclose(result[0], expected, atol=1e-5)
        assert result[1:4].isnan().all() and result[5, n // 2].isnan()
        assert not result[4].any()
    assert_array_equal(np.isnan(mapping(scores)).all(1), [0, 1, 1, 1, 0, 1])
    assert not mapping(scores, mask=np.zeros((6, 1), bool)).any()


@both_routes
@each("mapping", MAPPINGS)
@pytest.mark.parametrize("shape", [(), (1,), (3, 1), (0,), (0, 5), (5, 0), (2, 0, 3)])
def test_degenerate_shapes(mapping, shape):
    assert_array_equal(mapping(np.full(shape, -3.0)), np.ones(shape), strict=True)
    p, grad = both_passes(mapping, np.full(shape, -3.0), np.ones(shape))
    assert_array_equal(p.numpy(), np.ones(shape), strict=True)
    assert_array_equal(grad.numpy(), np.zeros(shape), strict=True)


@every_mapping
def test_strides_and_byte_orders(rng, mapping):
    base = rng.normal(size=(4, 6, 20))
    unaligned = np.frombuffer(b"\0" + base.tobytes(), offset=1).reshape(base.shape)
    expanded = np.broadcast_to(base[:, :1, :1], base.shape)
    for scores in (
        base.T,
        base[::-1, 1::2, ::-3],
        unaligned,
        expanded,
        base.astype(">f8"),
        base.astype("f4")[..., ::2],
    ):
        before = scores.copy()
        assert_allclose(mapping(scores), mapping(np.ascontiguousarray(scores, scores.dtype.type)), atol=1e-6)
        assert_array_equal(scores, before)
    tensor = torch.tensor(base).permute(1, 2, 0)
    for grad in (tensor.flip(0), tensor[:1, :1].expand_as(tensor), tensor[..., :1].expand_as(tensor)):
        expected = both_passes(mapping, tensor.contiguous(), grad.contiguous())
        assert_allclose(both_passes(mapping, tensor, grad), expected, atol=1e-12)


@both_routes
@every_mapping
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_low_precision_and_autocast(rng, mapping, dtype):
    scores, grad = torch.tensor(0.5 * rng.normal(size=(2, 3, 50))).to(dtype)
    expected = both_passes(mapping, scores.double(), grad.double())
    with torch.autocast("cpu", torch.bfloat16):
        results = both_passes(mapping, scores, grad)
    tolerance = max(torch.finfo(dtype).eps, 1e-4)
    for result, exact in zip(results, expected, strict=True):
        assert result.dtype == dtype
        assert_allclose(result.double(), exact, atol=tolerance, rtol=tolerance)


@both_routes
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_far_from_zero(dtype):
    scores = torch.full((128,), -1005.0, dtype=dtype)
    scores[0] = -1000
    assert_array_equal(sm.entmax15(scores).float(), np.eye(128)[0])


@every_mapping
def test_other_dtypes(mapping):
    expected = mapping(np.array([1.0, 0.0, 1.0]))
    for scores, dtype in (([1, 0, 1], "f8"), (np.array([1, 0, 1], "f2"), "f2"), (np.array([1, 0, 1], "g"), "g")):
        assert mapping(scores).dtype == dtype
        assert_allclose(mapping(scores), expected, atol=1e-3)
    assert_allclose(mapping(torch.tensor([1, 0, 1])), expected, atol=1e-6)


@both_routes
@each("mapping", {name: case for name, case in MAPPINGS.items() if name != "sparsehourglass"})
def test_shifts_and_fills_cost_no_accuracy(rng, mapping):
    scores = torch.tensor(np.append(rng.integers(-8, 8, size=40) / 8, -1e4))
    expected = mapping(scores)
    assert_allclose(mapping(scores + 1e15), expected, atol=1e-13)
    assert_allclose(mapping(scores.float() - 1e6), expected, atol=1e-6)
    for dtype in (torch.float32, torch.float64):
        filled = scores.to(dtype).index_fill(0, torch.tensor(40), torch.finfo(dtype).min / 2)
        assert_allclose(mapping(filled), expected, atol=10 * torch.finfo(dtype).eps)


@every_mapping
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_flushing_subnormal_numbers_changes_nothing(rng, mapping, dtype):
    scores = torch.tensor(rng.integers(-3, 2, size=(200, 6)) / 64, dtype=dtype)
    expected = mapping(scores)
    torch.set_flush_denormal(True)
    try:
        result = mapping(scores)
    finally:
        torch.set_flush_denormal(False)
    assert_allclose(result, expected, atol=1e-7)


@each("mapping", ON_DEVICE)
def test_other_devices_never_read_a_value(mapping):
    scores = torch.empty(3, 20, device="meta", requires_grad=True)
    p = mapping(scores, mask=torch.empty(20, dtype=torch.bool, device="meta"))
    assert torch.autograd.grad(p, scores, p)[0].is_meta


X = np.zeros((2, 3))


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: sm.sparsemax(x, 2), "dim 2 is out of range"),
        (lambda x: sm.sparsemax(x, 0.5), "dim must be an integer"),
        (lambda x: sm.sparsemax(x, k=0), "k must be at least 1"),
        (lambda x: sm.sparsemax(x, k=1.5), "k must be an integer"),
        (lambda x: sm.sparsemax(x * 1j), "real numbers"),
        (lambda x: sm.sparsemax(x, mask=X), "mask must be boolean"),
        (lambda x: sm.sparsemax(x, mask=[True, False]), "does not broadcast"),
        (lambda x: sm.entmax(x, 0.5), "at least 1"),
        (lambda x: sm.entmax(x, np.nan), "finite"),
        (lambda x: sm.entmax(x, np.inf), "finite"),
        (lambda x: sm.entmax(x, 10**400), "finite"),
        (lambda x: sm.entmax(x, None), "real numbers"),
        (lambda x: sm.entmax(x, [[1.5], [0.5]]), "at least 1, not 0.5"),
        (lambda x: sm.entmax(x, [[1.5], [np.nan]]), "at least 1, not nan"),
        (lambda x: sm.entmax(x, [1.5] * 3), "length 1 along dim"),
        (lambda x: sm.entmax(X, torch.tensor(1.5)), "alpha is a tensor"),
        (lambda x: sm.fusedmax(x, -1), "penalty must be at least 0"),
        (lambda x: sm.oscarmax(x, x), "penalty must be a finite number"),
        (lambda x: sm.constrained_softmax(x, [[1], [0.3]]), "batch item 1: .* upper to at least 1"),
        (lambda x: sm.constrained_softmax(x, 0.4, mask=[True, True, False]), "upper to at least 1"),
        (lambda x: sm.constrained_sparsemax(x, lower=0.4), "lower must sum to at most 1"),
        (lambda x: sm.constrained_sparsemax(x, lower=-0.1), "0 <= lower <= upper"),
        (lambda x: sm.constrained_sparsemax(x, [1, 1, 0.1], lower=0.2), "0 <= lower <= upper"),
        (lambda x: sm.constrained_sparsemax(x, np.nan), "upper must not be NaN"),
        (lambda x: sm.constrained_sparsemax(x, [1, 1]), "does not broadcast"),
        (lambda x: sm.constrained_sparsemax(x, "1"), "real numbers"),
        (lambda x: sm.sparsegen_lin(x, 1), "lam must be below 1"),
        (lambda x: sm.sparsegen(x, None), "must be a function"),
        (lambda x: sm.sparsegen(x, lambda x: x[0]), "must return"),
        (lambda x: sm.sparsehourglass(x, 0), "q must be positive"),
    ],
)
def test_bad_parameters(call, message, convert):
    with pytest.raises(ValueError, match=message):
        call(convert(X))


def test_a_nan_bound_spreads_in_its_row():
    for bound in ({"upper": [[1, 1, 1], [1, np.nan, 1]]}, {"lower": [[0, 0, 0], [0, np.nan, 0]]}):
        assert_allclose(sm.constrained_softmax(X, **bound), [[1 / 3] * 3, [np.nan] * 3])
        assert_allclose(sm.constrained_softmax(X, **bound, mask=[True, False, True]), [[0.5, 0, 0.5]] * 2)


def test_numpy_users_do_not_load_torch():
    script = "import sys, sparsemap as sm; sm.entmax_loss(sm.sparsemax([1, 2]), 0, 1.2); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "False\n"


@pytest.fixture
def default_threads():
    yield
    sm.set_num_threads(None)


def map_batch(threads):
    sm.set_num_threads(threads)
    scores = 0.2 * np.random.default_rng(0).normal(size=(700, 500))
    mappings = ("sparsemax", "entmax, array", "fusedmax", "constrained_softmax", "soft_sort")
    return np.stack([MAPPINGS_AND_RANKS[name](scores)[::7, ::5] for name in mappings])


@pytest.mark.usefixtures("default_threads")
def test_threads_change_nothing():
    with ThreadPoolExecutor(3) as callers:
        results = list(callers.map(map_batch, [2, 3, 7]))
    assert_array_equal(results, [map_batch(1)] * 3)


@pytest.mark.usefixtures("default_threads")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_can_map():
    expected = map_batch(2)
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert_array_equal(child.apply_async(map_batch, (2,)).get(timeout=60), expected)


@pytest.mark.usefixtures("default_threads", "interruptible")
@pytest.mark.parametrize("threads", [1, 2])
def test_an_interrupt_stops_a_long_call(rng, threads):
    sm.set_num_threads(threads)
    scores = np.broadcast_to(1e-20 * rng.normal(size=10_000).astype(np.float32), (10_000, 10_000))
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        sm.entmax(scores, 4)
    assert_allclose(sm.sparsemax([1, 0.5]), [0.75, 0.25])
