"""Half precision, other default dtypes, inputs on other devices, and devices that have no float64."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support.cases import each_case
from support.layers import LAYERS, both_passes
from support.mapping_cases import HINGES, LOSSES, MAPPINGS_AND_RANKS, each
from support.pretend_device import Remote, Transfers
from torch.testing import assert_close

import sparsemap as sm
from sparsemap import decoding, nn

HALVES = {
    "numpy": lambda x: np.asarray(x, np.float16),
    "float16": lambda x: torch.tensor(x).half(),
    "bfloat16": lambda x: torch.tensor(x).bfloat16(),
}


def assert_single(found, expected):
    assert found.dtype in (np.float32, torch.float32)
    assert_allclose(np.asarray(found), expected, rtol=1e-6, atol=1e-6)


@each("half", HALVES)
def test_sums_past_the_range_of_half_precision(half):
    """Each of 129 positions prefers tag 0 by 1024, and gold is tag 1."""
    scores, gold, total = half(np.tile([1024.0, 0.0], (129, 1))), np.ones(129, int), 129 * 1024
    sequence, graph = sm.Sequence(scores, half(np.zeros((2, 2)))), sm.FactorGraph()
    tags = graph.variable_from(scores)
    graph.add(sm.Xor(tags, dim=1))
    for solution in (sequence.solve(), graph.solve()):
        assert solution.marginals.dtype == scores.dtype
        assert_single(solution.value, total - 129 / 2)
    assert_single(graph.solve_map().value, total)
    assert_single(sequence.loss(gold), total)
    assert_single(graph.loss({tags: np.eye(2)[gold]}), total)
    assert_single(sequence.topk(2)[1], [total, total - 1024])
    assert_single(sm.sparsemax_loss(scores, gold, reduction="sum"), total)
    assert_single(sm.sparsemax_loss(scores, np.eye(2)[gold], reduction="sum"), total)
    assert_single(sm.sparsemax_hinge_loss(scores, np.eye(2)[gold], reduction="sum"), total + 129)


@each("half", HALVES)
@each_case()
def test_every_factor_has_a_float32_value(rng, case, half):
    arrays = [np.round(16 * array) / 16 for array in case.draw(rng, (2,))]  # exact in half precision
    assert_single(case.build(*map(half, arrays)).solve().value, case.build(*arrays).solve().value)


def test_the_forward_derivative_of_a_value_is_float32():
    scores = torch.tensor([[1024.0, 0.0]] * 129).half()
    assert_single(
        torch.func.jvp(lambda x: sm.Xor(x).loss([0, 1], reduction="sum"), (scores,), (scores,))[1], 129 * 1024
    )


@pytest.fixture(params=[torch.bfloat16, torch.float16])
def narrow_default(request):
    torch.set_default_dtype(request.param)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.usefixtures("narrow_default")
def test_whole_numbers_survive_a_narrow_default_dtype():
    label, scores = 2049, torch.zeros(1, 1, 2051, dtype=torch.float32)
    scores[..., label] = 5
    tree = sm.DepTree(scores, labelled=True)
    assert tree.loss((torch.tensor([0]), torch.tensor([label]))) == 0
    assert tree.solve().distribution().expectation(torch.tensor([label])).item() == label
    assert sm.sparsemax(torch.tensor([2048, 2049])).tolist() == [0, 1]
    tagger, emissions = nn.SequenceTagger(300), 9 * torch.eye(300)[None, None, 257]
    assert tagger.loss(emissions, [[257.0]]) == 0


def test_expectation_keeps_the_precision_of_its_values():
    distribution = sm.Xor(torch.tensor([1.0, 1.0]).half()).solve().distribution()
    for values in (np.array([1e5, 1e5 + 2]), torch.tensor([100_000, 100_002]), torch.tensor([1e5, 1e5 + 2])):
        assert_single(distribution.expectation(values), 100_001)
    thirds = sm.Xor(np.zeros(3)).solve().distribution()
    assert_single(thirds.expectation(torch.full((3,), 3.0).bfloat16()), 3)


def on_a_device_without_float64(function, scores):
    with Transfers(float64=False):
        output, gradient = both_passes(function, Remote(scores))
    assert_close((output.local, gradient.local), both_passes(function, scores), atol=1e-5, rtol=1e-5)


@pytest.fixture
def scores(rng):
    return torch.tensor(0.5 * rng.normal(size=(3, 4, 4)), dtype=torch.float32)


def labelled_loss(x):
    return sm.DepTree(x[..., None], labelled=True).loss((torch.arange(4), torch.zeros(4, dtype=torch.long)))


def expectations(x):
    distribution = sm.DepTree(x).solve().distribution()
    ranks = torch.arange(len(distribution))
    return sum(distribution.expectation(values).float() for values in (ranks, ranks.double(), ranks.numpy()))


def continuous(centres, density, **options):
    def attend(x):
        mean, covariance = x[:, 0, :2].sigmoid(), x[:, 1, :2].exp().diag_embed() / 50
        layer = nn.ContinuousAttention(centres, density=density)
        if centres == 3:
            return layer(x, mean[:, 0], covariance[:, 0, 0], **options)[0]
        return layer(x[..., None], mean, covariance, **options)[0]

    return attend


# Gold, labels, masks and values are on the host, and some are in float64.
FUNCTIONS = {
    **{layer.__name__: layer for layer in (*LAYERS, labelled_loss, expectations)},
    **{name: lambda x, f=f: f(x, mask=torch.arange(4) > 0) for name, f in MAPPINGS_AND_RANKS.items()},
    **{f"{name} loss": lambda x, f=f: f(x, torch.ones(3, 4, dtype=torch.long)) for name, f in LOSSES.items()},
    **{f"{name} hinge": lambda x, f=f: f(x[0], torch.eye(4).double()) for name, f in HINGES.items()},
    "soft loss": lambda x: sm.entmax_loss(x[0], torch.eye(4).double(), torch.tensor(1.5).double()),
    "line": continuous(3, "sparsemax", lengths=[4, 3, 2]),
    "plane": continuous((2, 2), "sparsemax"),
    "Gaussian": continuous((2, 2), "softmax"),
    "density": lambda x: nn.continuous_sparsemax(x[0, 0], x[0, 1].exp(), [0.2, 0.7], [0.01, 0.01]),
}


@each("function", FUNCTIONS)
def test_a_device_without_float64(function, scores):
    on_a_device_without_float64(function, scores)


def test_status_and_samples_on_a_device_without_float64():
    scores = torch.tensor([[9.0, 0, 0], [0, 0, 9]])
    with Transfers(float64=False):
        solution, metrics = sm.Xor(Remote(scores)).solve(), decoding.SparseMetrics()
        status = solution.converged, solution.gap, solution.iterations
        structures = solution.distribution().sample()
        tokens = [decoding.entmax_sample(Remote(scores), generator=seed) for seed in (None, torch.Generator())]
        metrics.update(solution.marginals, torch.tensor([0, 2]))
    expected = sm.Xor(scores).solve()
    assert_close([each.local for each in status], [expected.converged, expected.gap, expected.iterations])
    assert structures.local.tolist() == [[1, 0, 0], [0, 0, 1]]
    assert [each.local.tolist() for each in tokens] == [[0, 2]] * 2
    assert metrics.sparsemax_score() == 1


def test_a_tagger_on_another_device_takes_tags_from_the_host(scores):
    tagger = nn.SequenceTagger(4, batch_first=True, rules=nn.span_rules("OBIS"))
    tags = torch.tensor([[1, 2, 0, 3]] * 3)

    def loss(x):
        weights = {name: Remote(w.detach()) if x.is_meta else w.detach() for name, w in tagger.named_parameters()}
        return torch.func.functional_call(tagger, weights, (x, tags, tags > 0, "token_mean"))

    on_a_device_without_float64(loss, scores)
