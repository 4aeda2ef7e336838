"""Hypothesis over every factor and over graphs. The problems and their certificates are in trials.py."""

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.trials import try_factor, try_graph, try_larger

SEEDS = st.integers(0, 2**32)


def seeded(examples):
    return settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


def chooser(data):
    return lambda options: options[data.draw(st.integers(0, len(options) - 1))]


@seeded(1000)
@given(st.data(), SEEDS, st.sampled_from([(), (0,), (3,), (2, 1)]))
def test_every_factor_is_certified(data, seed, batch):
    assert try_factor(chooser(data), np.random.default_rng(seed), batch) <= np.prod(batch)


@seeded(300)
@given(st.data(), SEEDS)
def test_every_graph_is_certified(data, seed):
    assert try_graph(chooser(data), np.random.default_rng(seed)) in (0, 1)


@seeded(200)
@given(st.data(), SEEDS)
def test_larger_factors_are_certified(data, seed):
    assert try_larger(chooser(data), np.random.default_rng(seed)) == 1
