"""Threads change nothing but the time."""

import _thread
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sparsemap as sm


@pytest.fixture(autouse=True)
def default_threads():
    yield
    sm.set_num_threads(None)


def both_passes(threads, method="auto"):
    rng = np.random.default_rng(0)
    sm.set_num_threads(threads)
    scores = 0.3 * rng.normal(size=(60, 14, 14))
    factor = sm.DepTree(scores, rng.integers(15, size=60))
    solution = factor.solve(method=method)
    return np.stack([solution.marginals, solution.vjp(scores)])


def test_results_do_not_depend_on_the_count(method):
    for threads in (2, 7):
        assert_array_equal(both_passes(threads, method), both_passes(1, method))


def test_calls_from_several_threads():
    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(both_passes, [3] * 12))
    assert_array_equal(results, [both_passes(1)] * 12)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_can_solve():
    expected = both_passes(2)
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert_array_equal(child.apply_async(both_passes, (2,)).get(timeout=60), expected)


def test_the_first_bad_item_is_reported(rng):
    scores = 0.3 * rng.normal(size=(60, 14, 14))
    scores[[31, 50], 0, 0] = np.nan
    sm.set_num_threads(4)
    with pytest.raises(ValueError, match="batch item 31"):
        sm.DepTree(scores).solve()


def test_an_error_on_any_thread_reaches_the_caller():
    """Each item's mixture would have 2^28 parts or more."""
    sm.set_num_threads(4)
    solution = sm.BitVector(np.full((6, 17_000), 0.5)).solve()
    threads = []
    for _ in range(6):
        with pytest.raises(MemoryError, match="parts in all"):
            solution.distribution()
        threads.append(len(list(Path("/proc/self/task").glob("*"))))
    assert threads[-1] <= threads[0] + 3  # The worker threads must still serve later calls.
    assert_array_equal(both_passes(2), both_passes(1))


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("threads", [1, 2])
def test_an_interrupt_stops_a_solve_that_would_take_hours(rng, threads):
    sm.set_num_threads(threads)
    scores = np.broadcast_to(0.01 * rng.normal(size=(100, 100)), (300, 100, 100))
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        sm.DepTree(scores, projective=True).solve()
    assert_array_equal(both_passes(threads), both_passes(1))
