"""Sampling, metrics and beam search, against worked values and enumeration."""

import itertools
import math
from collections import Counter, namedtuple

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import jensenshannon

from sparsemap import sparsemax
from sparsemap.decoding import Certificate, SparseMetrics, beam_search, entmax_sample, sample, sample_sequences

SCORES = torch.tensor([1, 0.8, 0.5, -1.2], dtype=torch.float64)
SPARSEMAX = torch.tensor([17, 11, 2, 0], dtype=torch.float64) / 30
A, B, END = range(3)
SUPPORT = {(B,): 0.4, (A, A): 0.3, (A, B): 0.18, (A,): 0.12}


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def worked_model(prefixes, state):
    table = {(): [0.8, 0.6, 0.1], (A,): [0.6, 0.4, 0.3]}
    scores = [table.get(tuple(prefix[1:]), [-1, 0, 1.5]) for prefix in prefixes.tolist()]
    return sparsemax(torch.tensor(scores, dtype=torch.float64)), state


def assert_frequencies(counts, probabilities):
    counts, probabilities = np.asarray(counts), np.asarray(probabilities)
    possible = probabilities > 0
    assert not counts[~possible].any()
    assert stats.chisquare(counts[possible], probabilities[possible] / probabilities.sum() * counts.sum()).pvalue > 1e-3


@pytest.mark.parametrize(
    ("alpha", "expected"),
    [(1, [0.394312, 0.322835, 0.239162, 0.043691]), (1.5, [0.468954, 0.341993, 0.189053, 0]), (2, SPARSEMAX.tolist())],
)
def test_draws_follow_entmax(alpha, expected):
    draws = entmax_sample(SCORES.expand(100, 200, 4), alpha, generator=seeded())
    assert draws.shape == (100, 200)
    assert_frequencies(draws.flatten().bincount(minlength=4), expected)


@pytest.mark.parametrize("size", [640, 700])
def test_draws_from_a_large_vocabulary(size):
    probabilities = torch.zeros(size)
    probabilities[[1, 127, 128, 300, 301, size - 2, size - 1]] = torch.tensor([0.1, 0.2, 0.05, 0.15, 0.1, 0.25, 0.15])
    assert_frequencies(sample(probabilities.expand(5000, size), generator=seeded()).bincount(), probabilities.double())


def test_draws_follow_the_seed_and_the_mask():
    scores, mask = torch.zeros(50, 3, dtype=torch.bfloat16), torch.tensor([False, True, True])
    first, again, other = (entmax_sample(scores, mask=mask, generator=seeded(seed)).tolist() for seed in (1, 1, 2))
    assert first == again != other
    assert set(first) == {1, 2}


@pytest.mark.parametrize(("uniform", "token"), [(0.0, 3), (1 - 2**-53, 1)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
@pytest.mark.parametrize("zeros", [1, 600])
def test_the_extreme_random_numbers_draw_possible_tokens(monkeypatch, uniform, token, dtype, zeros):
    monkeypatch.setattr(torch, "rand", lambda shape, **_: torch.full(shape, uniform, dtype=torch.float64))
    assert sample(torch.tensor([0, 0.3, 0, 0.69] + [0] * zeros, dtype=dtype)) == token


def test_sampled_sequences_follow_the_model():
    drawn = Counter(map(tuple, sample_sequences(worked_model, [END] * 2000, end=END, max_length=9, generator=seeded())))
    assert drawn.keys() == SUPPORT.keys()
    assert_frequencies([drawn[sequence] for sequence in SUPPORT], list(SUPPORT.values()))


def metrics_of(probabilities, targets):
    metrics = SparseMetrics()
    metrics.update(torch.as_tensor(probabilities), torch.as_tensor(targets))
    return metrics


def test_worked_metrics():
    for gold, score, divergence in ((1, 0.636667, 0.295752), (3, 0.27, 0.693147)):
        metrics = metrics_of(SPARSEMAX, gold)
        assert (metrics.sparsemax_score(), metrics.jensen_shannon()) == pytest.approx((score, divergence), abs=1e-6)
    metrics.update(torch.stack([SPARSEMAX, torch.nan * SPARSEMAX]), torch.tensor([1, -100]))
    assert metrics.epsilon_perplexity(0.01) == pytest.approx(16.945514)
    assert metrics.epsilon_perplexity(0) == math.inf


def test_metrics_equal_their_definitions(rng):
    scores = rng.normal(size=(200, 9))
    probabilities, targets = sparsemax(scores), (scores + rng.normal(size=scores.shape) / 2).argmax(1)
    metrics, gold = metrics_of(probabilities, targets), np.eye(9)[targets]
    assert metrics.sparsemax_score() == pytest.approx(1 - np.square(probabilities - gold).sum(1).mean() / 2)
    assert metrics.jensen_shannon() == pytest.approx(np.mean(jensenshannon(probabilities, gold, axis=1) ** 2))
    grid = np.geomspace(1e-6, 10, 5000)[:, None]
    perplexities = np.exp(-np.log((probabilities[gold == 1] + grid) / (1 + 9 * grid)).mean(1))
    assert metrics.best_epsilon() == pytest.approx(grid[perplexities.argmin(), 0], rel=0.005)
    assert metrics.epsilon_perplexity() == pytest.approx(perplexities.min(), rel=1e-5)


@pytest.mark.parametrize(("gold", "epsilon", "perplexity"), [(0, 0, 30 / 17), (3, math.inf, 4)])
def test_best_epsilon_at_the_ends(gold, epsilon, perplexity):
    metrics = metrics_of(SPARSEMAX, gold)
    assert (metrics.best_epsilon(), metrics.epsilon_perplexity()) == pytest.approx((epsilon, perplexity))


@pytest.mark.parametrize(
    ("width", "max_length", "best", "certificate"),
    [
        (1, 9, [A, A], Certificate.NONE),
        (2, 9, [B], Certificate.OPTIMALITY),
        (4, 3, [B], Certificate.ENUMERATION),
        (4, 2, [B], Certificate.OPTIMALITY),
        (4, 1, None, Certificate.NONE),
    ],
)
def test_worked_search(width, max_length, best, certificate):
    (result,) = beam_search(worked_model, [END], end=END, width=width, max_length=max_length)
    assert (result.hypotheses[0].tokens if result.hypotheses else None, result.certificate) == (best, certificate)
    for tokens, log_probability in result.hypotheses:
        assert math.exp(log_probability) == pytest.approx(SUPPORT[tuple(tokens)])


Memory = namedtuple("Memory", ["item", "history"])


@pytest.mark.parametrize("length_penalty", [0, 1])
def test_certificates_are_true_of_random_models(rng, length_penalty):
    """Each item has its own table of distributions, for every prefix of up to 3 tokens. The fourth ends it."""
    items, tokens, depth = 40, 3, 4
    table = sparsemax(rng.normal(size=(items, tokens**depth, tokens)) * rng.uniform(0.2, 2, size=(items, 1, 1)))
    table[:, tokens ** (depth - 1) :] = np.eye(tokens)[END]

    def step(prefixes, state):
        memory = state["memory"]
        history = torch.where(memory.history > 0, memory.history * tokens + prefixes[:, -1], 1)
        return torch.tensor(table)[memory.item, history], {"memory": Memory(memory.item, history), "unused": None}

    supports = [{} for _ in range(items)]
    for length in range(depth):
        for sequence in itertools.product((A, B), repeat=length):
            histories = itertools.accumulate(sequence, lambda history, token: history * tokens + token, initial=1)
            probabilities = table[:, list(histories), [*sequence, END]].prod(1)
            for item in np.flatnonzero(probabilities):
                supports[item][sequence] = math.log(probabilities[item])

    def search(chosen, **options):
        state = {"memory": Memory(chosen, torch.zeros_like(chosen))}
        return beam_search(step, torch.zeros_like(chosen), state, end=END, length_penalty=length_penalty, **options)

    seen = set()
    for width, max_length in itertools.product((1, 2, 3, 16), (2, depth)):
        results = search(torch.arange(items), width=width, max_length=max_length)
        assert results[5:7] == search(torch.arange(5, 7), width=width, max_length=max_length)
        for (hypotheses, certificate), support in zip(results, supports, strict=True):
            found = {tuple(sequence): log_probability for sequence, log_probability in hypotheses}
            assert found == pytest.approx({sequence: support[sequence] for sequence in found})
            assert (certificate == Certificate.ENUMERATION) == (len(found) == len(support))
            assert certificate == Certificate.ENUMERATION or (width, max_length) != (16, depth)
            if certificate:
                best = max(support, key=lambda sequence: support[sequence] / (len(sequence) + 1) ** length_penalty)
                assert hypotheses[0].tokens == list(best)
            seen.add(certificate)
    assert seen == set(Certificate) - ({Certificate.OPTIMALITY} if length_penalty else set())


@pytest.mark.parametrize("size", [1920, 2000])
def test_search_in_a_large_vocabulary(size):
    """The likeliest first tokens crowd into one block and the vocabulary's end. Token 0 then ends each sequence."""
    likeliest = [size - 1, 129, 1000, 128, 130]
    first, last = torch.full((1, size), 1e-5), torch.eye(1, size)
    first[0, likeliest] = torch.tensor([0.3, 0.25, 0.2, 0.15, 0.08])

    def step(prefixes, state):
        return (first if prefixes.shape[1] == 1 else last).expand(len(prefixes), -1), state

    (result,) = beam_search(step, [0], end=0, width=3, max_length=2)
    assert [tokens for tokens, _ in result.hypotheses] == [[token] for token in likeliest[:3]]
    assert result.certificate == Certificate.OPTIMALITY


def test_a_dense_search_stops_once_nothing_can_win():
    lengths = []

    def step(prefixes, state):
        lengths.append(prefixes.shape[1])
        return torch.tensor([0.6, 0.1, 0.3]).expand(len(prefixes), 3), state

    (result,) = beam_search(step, [[A, B]], end=END, width=2, max_length=1000)
    assert (result.hypotheses[0].tokens, result.certificate) == ([], Certificate.OPTIMALITY)
    assert lengths == [2, 3, 4]  # 0.6 ** 3 is the first power below 0.3


def test_an_empty_batch_needs_no_model():
    assert beam_search(None, [], end=END, max_length=3) == sample_sequences(None, [], end=END, max_length=3) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sample(SCORES), "not scores or logarithms"),
        (lambda: entmax_sample(torch.tensor([0, torch.nan])), "some are NaN"),
        (lambda: entmax_sample(torch.full((2,), -torch.inf)), "no token of positive probability"),
        (lambda: metrics_of(SPARSEMAX, 4), "from 0 to 3"),
        (lambda: metrics_of(SPARSEMAX, [1, 2]), "targets must be integers of shape"),
        (lambda: metrics_of(SPARSEMAX, -100).jensen_shannon(), "no token has been scored"),
        (lambda: metrics_of(SPARSEMAX, 1).epsilon_perplexity(-1), "at least 0"),
        (lambda: metrics_of(SPARSEMAX, 1).update(SPARSEMAX[:3], torch.tensor(1)), "vocabulary changed"),
        (lambda: beam_search(worked_model, [END], end=3, max_length=3), "end must be a token from 0 to 2"),
        (lambda: beam_search(worked_model, [END], end=END, max_length=0), "max_length"),
        (lambda: beam_search(worked_model, [END], end=END, width=0, max_length=3), "width"),
        (lambda: beam_search(worked_model, END, end=END, max_length=3), "start must"),
        (lambda: beam_search(worked_model, [END], torch.zeros(2, 1), end=END, max_length=3), "needs 1 rows"),
        (lambda: beam_search(lambda *_: (SPARSEMAX.log()[None], None), [0], end=0, max_length=3), "logarithms"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
