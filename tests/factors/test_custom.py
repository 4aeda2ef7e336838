"""Users' oracles: in Python, compiled, right and wrong."""

import itertools
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.cases import enumerating_oracle
from support.reference import Polytope, solve_lp, solve_qp

import sparsemap as sm

TURNS = itertools.count()


def first_best(scores):
    return (np.arange(scores.size) == np.argmax(scores)).reshape(scores.shape)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-5, 0), (1e5, 0), (1, 1e5), (1e-3, -1)])
def test_vertices_of_any_size_and_sign(rng, scale, offset):
    """Scaling and shifting the problem does the same to its solution, and leaves the Jacobian as it is."""
    for _ in range(10):
        vertices, (scores, grad) = rng.normal(size=(12, 6)), rng.normal(size=(2, 6))
        expected, _ = solve_qp(scores, [Polytope(np.arange(6), vertices, np.zeros(12))])
        moved = scale * vertices + offset
        solution = sm.Custom(scale * scores + offset, lambda s, v=vertices, m=moved: m[np.argmax(v @ s)]).solve()
        assert_allclose((solution.marginals - offset) / scale, expected, atol=1e-6)
        dist = solution.distribution()
        assert all((structure == moved).all(1).any() for structure in dist.structures)
        directions = (dist.structures - dist.structures[0]).T / scale
        assert_allclose(solution.vjp(grad), directions @ np.linalg.pinv(directions, 1e-6) @ grad, atol=1e-6)


def test_lengths_crop_and_masks_forbid(rng):
    scores, rows, cols = rng.normal(size=(3, 3, 4)), np.array([3, 1, 0]), np.array([2, 4, 4])
    real = (np.arange(3)[:, None] < rows[:, None, None]) & (np.arange(4) < cols[:, None, None])
    padded, shapes = np.where(real, scores, np.nan), set()
    expected = sm.Xor(scores.reshape(3, 12), mask=real.reshape(3, 12)).solve().marginals.reshape(3, 3, 4)
    cropped = sm.Custom(padded, lambda s: shapes.add(s.shape) or first_best(s), batch_dims=1, lengths=(rows, cols))
    assert_allclose(cropped.solve().marginals, expected, atol=1e-12)
    assert shapes == {(3, 2), (1, 4)}
    assert_allclose(sm.Custom(padded, first_best, batch_dims=1, mask=real).solve().marginals, expected, atol=1e-12)


def test_oracle_may_use_torch_and_spoil_its_input():
    def oracle(scores):
        best = torch.eye(3)[scores.argmax()]
        scores[:] = np.nan
        return best

    assert_allclose(sm.Custom(torch.tensor([1, 0.5, -1]), oracle).solve().marginals, [0.75, 0.25, 0])


def test_oracle_runs_on_the_callers_thread(rng):
    threads = set()
    sm.Custom(
        rng.normal(size=(64, 500)), lambda s: threads.add(threading.get_ident()) or first_best(s), batch_dims=1
    ).solve()
    assert threads == {threading.get_ident()}


@pytest.mark.parametrize("error", [KeyError, InterruptedError, KeyboardInterrupt, StopIteration])
def test_oracle_exceptions_reach_the_caller(error):
    calls = itertools.count()

    def oracle(scores):
        if next(calls) == 2:
            raise error("mine")
        return first_best(scores)

    with pytest.raises(error, match="mine"):
        sm.Custom(torch.zeros(5), oracle).solve()
    assert_allclose(sm.Custom(np.zeros(5), oracle).solve().marginals, 0.2)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "real numbers, not None"),
        (1, r"shape \(\), but its scores have shape \(3,\)"),
        ([1, 0], r"shape \(2,\)"),
        ([1, np.nan, 0], "finite"),
        ([1j, 0, 0], "real numbers"),
        ([[1], [0, 0]], "must be an array"),
        ("abc", "real numbers"),
    ],
)
def test_malformed_vertices(answer, message):
    with pytest.raises(ValueError, match=message):
        sm.Custom(np.zeros(3), lambda scores: answer).solve()


def test_other_misuse():
    with pytest.raises(ValueError, match="must return a pair"):
        sm.Custom(np.zeros(3), lambda scores, extra: first_best(scores), np.zeros(2)).solve()
    with pytest.raises(ValueError, match="does not maximise"):
        sm.Custom([1.0, 0.5, -1], lambda scores: first_best(scores if scores[0] == 1 else -scores - [9, 0, 0])).solve()
    with pytest.raises(ValueError, match="negative in a structure"):
        sm.Custom([1.0, -np.inf], np.sign).solve()
    with pytest.raises(TypeError, match="oracle must be"):
        sm.Custom(np.zeros(3), None)
    with pytest.raises(ValueError, match="negated"):
        sm.Custom(~sm.FactorGraph().variable(3), first_best)


@pytest.mark.parametrize("temperature", [0, 1])
def test_real_valued_factors_in_a_graph(rng, method, temperature):
    """A ranking under a linear constraint, overlapping a custom polytope, which overlaps a budget."""
    ranks = np.array(list(itertools.permutations(range(1, 5))), float)
    for _ in range(8):
        points = np.vstack([[2.5, 2.5, 0.2, 0.2] + 2 * sign * np.eye(4) for sign in (1, -1)]) + 0.2 * rng.normal(
            size=(8, 4)
        )
        scores = torch.tensor(2 * rng.normal(size=7), requires_grad=True)

        def solve(scores, points=points):
            graph = sm.FactorGraph()
            u = graph.variable_from(scores)
            graph.add(sm.Budget(u[4:], 1))
            graph.add(sm.Linear(u[:2], [[1, 2]], upper=6.5))
            graph.add(sm.Custom(u[2:6], enumerating_oracle(points)))
            graph.add(sm.Ranking(u[:4]))
            return graph.solve(method=method, temperature=temperature)

        polytopes = [
            Polytope(np.arange(4), ranks, np.zeros(24)),
            Polytope(np.arange(2, 6), points, np.zeros(8)),
            Polytope(np.arange(4, 7), np.eye(4)[:, :3], np.zeros(4)),
        ]
        problem = (scores.detach().numpy(), polytopes, [(np.array([[1.0, 2, 0, 0, 0, 0, 0]]), [6.5])])
        if temperature == 0:
            assert_allclose(solve(scores).value.item(), solve_lp(*problem), atol=1e-6)
            continue
        assert_allclose(solve(scores).marginals.detach(), solve_qp(*problem)[0], atol=1e-6)
        assert torch.autograd.gradcheck(lambda x: solve(x).marginals, scores, eps=1e-4, atol=1e-4, fast_mode=True)


def test_graph_loss_and_conflicts_with_ranks(rng):
    scores, gold = rng.normal(size=4), np.array([2.0, 1, 4, 3])
    graph = sm.FactorGraph()
    u = graph.variable_from(scores)
    graph.add(sm.Ranking(u))
    graph.add(sm.Linear(u[:1], [[1]], upper=2))
    assert_allclose(graph.loss({u: gold}), graph.solve().value - scores @ gold + gold @ gold / 2)
    with pytest.raises(ValueError, match="gold is not valid for Linear"):
        graph.loss({u: gold[::-1]})
    with pytest.raises(ValueError, match="outside"):
        graph.solve_map(exact=True)
    graph.add(sm.Linear(u[1:], [[1, 1, 1]], upper=7))
    with pytest.raises(sm.InfeasibleError, match="Ranking"):
        graph.solve()


def test_check_oracle_accepts_right_oracles(rng):
    vertices, extras = rng.normal(size=(9, 2, 2)), rng.random((9, 3))
    assert sm.check_oracle(first_best, 4, np.eye(4)) is None
    pairs = list(zip(vertices, extras, strict=True))
    assert sm.check_oracle(enumerating_oracle(vertices, extras), (2, 2), pairs, extra_shape=3, trials=5) is None


@pytest.mark.parametrize(
    ("oracle", "structures", "message"),
    [
        (lambda s: first_best(-s), None, "is better"),
        (lambda s: first_best(np.abs(s)), None, "is better"),
        (lambda s: first_best(np.round(s, 3)), None, "is better"),
        (lambda s: s == s.max(), np.eye(4), "not one of the structures"),
        (lambda s: np.append(first_best(s[:3]), 0), np.eye(4), "is better"),
        (lambda s: np.eye(4)[np.argmax(s) if s.any() else next(TURNS) % 2 * 3], None, "different"),
    ],
)
def test_check_oracle_finds_faults(oracle, structures, message):
    with pytest.raises(AssertionError, match=message):
        sm.check_oracle(oracle, 4, structures)


def test_an_outside_extension_can_cimport_the_oracle(tmp_path, monkeypatch, rng):
    source = Path(__file__).parents[2] / "examples" / "compiled_oracle"
    for name in ("setup.py", "window.pyx"):
        (tmp_path / name).write_text((source / name).read_text())
    monkeypatch.setenv("PYTHONPATH", sm.get_include())
    subprocess.run([sys.executable, "setup.py", "-q", "build_ext", "--inplace"], cwd=tmp_path, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    from window import WindowOracle

    windows = np.array([np.isin(np.arange(6), range(a, b)) for a, b in itertools.combinations(range(7), 2)], float)
    sm.check_oracle(WindowOracle(), 6, windows)
    scores = rng.normal(size=(3, 6))
    factor = sm.Custom(scores, WindowOracle(), batch_dims=1)
    for item, marginals in enumerate(factor.solve().marginals):
        assert_allclose(
            marginals, solve_qp(scores[item], [Polytope(np.arange(6), windows, np.zeros(21))])[0], atol=1e-6
        )
    assert_allclose(factor.topk(21)[1], -np.sort(-scores @ windows.T))
    assert_array_equal(factor.argmax(), windows[np.argmax(scores @ windows.T, 1)])


@pytest.mark.parametrize("parts", [[0, 1, 2], [0, 1, 1]])
def test_gold_gets_its_best_extra_parts(rng, parts):
    vertices, extras = np.array(parts, float)[:, None], np.eye(3)
    for _ in range(10):
        scores, extra = rng.normal(size=1), rng.normal(size=3)
        totals = vertices @ scores + extra
        # Gold's part is 1. So is that of the middle vertex, and of either the last or an even mix of the other two.
        gold_score = max(totals[1], totals[2] if parts[2] == 1 else (totals[0] + totals[2]) / 2)
        loss = sm.Custom(scores, enumerating_oracle(vertices, extras), extra).loss([1], temperature=0)
        assert_allclose(loss, totals.max() - gold_score, atol=1e-8)
