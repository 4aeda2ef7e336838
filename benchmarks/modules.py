"""Each layer and decoding function beside the dense one that it replaces, in float32."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from peers import needs
from timing import fastest, milliseconds
from torch import Tensor
from torch.nn import functional

from sparsemap import entmax15, nn
from sparsemap.decoding import SparseMetrics, beam_search, entmax_sample, sample, sample_sequences

BUDGET = 0.2  # seconds for each timing

Call = Callable[[], Any]
Row = tuple[str, Call, str, Call | None]  # the work, our call, the peer and its call


def training_step(call: Callable[[], Tensor]) -> Call:
    """Forward and backward."""
    output = call()
    grad = torch.randn_like(output)
    output.backward(grad)  # autograd imports modules on its first call
    return lambda: call().backward(grad)


def padded(batch: int, n: int, features: int) -> tuple[Tensor, Tensor]:
    """States, and a mask that keeps between half and all of each item."""
    lengths = torch.randint(n // 2, n + 1, (batch, 1))
    return torch.randn(batch, n, features, requires_grad=True), torch.arange(n) < lengths


@needs("torchcrf")
def with_crf(torchcrf: Any, tagger: nn.SequenceTagger, work: Callable[[Any], Call]) -> Call:
    crf = torchcrf.CRF(tagger.num_tags, batch_first=True)
    crf.load_state_dict(tagger.state_dict())
    return work(crf)


def tagging(batch: int, n: int) -> Iterator[Row]:
    tagger, (emissions, mask) = nn.SequenceTagger(17, batch_first=True), padded(batch, n, 17)
    tags = torch.randint(17, mask.shape)

    def loss(scale: float, layer: Any) -> Call:
        return training_step(lambda: layer(scale * emissions, tags, mask))

    def decode(layer: Any) -> Call:
        return torch.no_grad()(lambda: layer.decode(emissions, mask))

    # Flat scores mix many sequences, and the solver's time follows their number.
    losses = {f"loss, scores of deviation {scale}": partial(loss, scale) for scale in (0.1, 1, 3)}
    for name, work in {**losses, "decode": decode}.items():
        yield f"`SequenceTagger` {name}, 17 tags", work(tagger), "pytorch-crf", with_crf(tagger, work)


def structured_attention(batch: int, n: int) -> Iterator[Row]:
    (states, mask), (others, other_mask) = padded(batch, n, 128), padded(batch, n, 128)
    tree, matching = nn.TreeAttention(128), nn.MatchingAttention(128)

    def softmax(layer: Any, keys: Tensor, real: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(layer.query(states), layer.key(keys), keys, real[:, None])

    for name, ours, peer in (
        ("TreeAttention", lambda: tree(states, mask=mask)[0], lambda: softmax(tree, states, mask)),
        (
            "MatchingAttention",
            lambda: matching(states, others, mask=(mask, other_mask))[0],
            lambda: softmax(matching, others, other_mask),
        ),
    ):
        yield f"`{name}`, 128 features", training_step(ours), "softmax attention", training_step(peer)


def multihead(batch: int, n: int) -> Iterator[Row]:
    states, mask = padded(batch, n, 256)

    def step(layer: torch.nn.MultiheadAttention) -> Call:
        return training_step(lambda: layer(states, states, states, ~mask, need_weights=False)[0])

    peer = step(torch.nn.MultiheadAttention(256, 8, batch_first=True))
    for name, alpha, learn in (("learned alphas", 1.4, True), ("alpha 1.5", 1.5, False)):
        ours = step(nn.EntmaxMultiheadAttention(256, 8, batch_first=True, alpha=alpha, learn_alpha=learn))
        yield f"`EntmaxMultiheadAttention`, {name}, 8 heads of 32", ours, "`MultiheadAttention`", peer


def continuous(batch: int, *extent: int) -> Iterator[Row]:
    if len(extent) == 1:
        (states, mask), centres, spread = padded(batch, *extent, 128), 32, torch.tensor(0.01)
    else:
        states, mask, centres = torch.randn(batch, *extent, 128, requires_grad=True), None, (7, 7)
        spread = torch.tensor([[0.04, 0.01], [0.01, 0.02]])
    mean = torch.rand(batch, *spread.shape[1:], requires_grad=True)
    covariance = spread.expand(batch, *spread.shape).clone().requires_grad_()
    sparse, dense = (nn.ContinuousAttention(centres, density=density) for density in ("sparsemax", "softmax"))
    yield (
        f"`ContinuousAttention`, {sparse.bases.size} bases, 128 features",
        training_step(lambda: sparse(states, mean, covariance, mask=mask)[0]),
        "its softmax density",
        training_step(lambda: dense(states, mean, covariance, mask=mask)[0]),
    )


def densities(batch: int, bases: int) -> Iterator[Row]:
    for name, point, spread in (("line", (), torch.tensor(0.01)), ("plane", (2,), 0.01 * torch.eye(2))):
        mean, covariance = torch.rand(batch, *point, requires_grad=True), (2 * spread).requires_grad_()
        arguments = mean, covariance, torch.rand(bases, *point), spread
        yield (
            f"`continuous_sparsemax` on the {name}",
            training_step(partial(nn.continuous_sparsemax, *arguments)),
            "`continuous_softmax`",
            training_step(partial(nn.continuous_softmax, *arguments)),
        )


def function_modules(rows: int, classes: int) -> Iterator[Row]:
    """One mapping and one loss stand for the others, which pass their settings on by the same code."""
    scores, gold = torch.randn(rows, classes, requires_grad=True), torch.randint(classes, (rows,))
    for ours, peer, inputs in (
        (nn.Entmax15(), torch.nn.Softmax(-1), (scores,)),
        (nn.AdaptiveEntmax(1.4), torch.nn.Softmax(-1), (scores,)),
        (nn.Entmax15Loss(), torch.nn.CrossEntropyLoss(), (scores, gold)),
    ):
        steps = training_step(partial(ours, *inputs)), training_step(partial(peer, *inputs))
        yield f"`{type(ours).__name__}`", steps[0], f"`{type(peer).__name__}`", steps[1]


def next_tokens(rows: int, tokens: int) -> Iterator[Row]:
    scores, gold = torch.randn(rows, tokens), torch.randint(tokens, (rows,))
    probabilities = entmax15(scores)

    def measure() -> tuple[float, ...]:
        metrics = SparseMetrics()
        metrics.update(probabilities, gold)
        return metrics.epsilon_perplexity(), metrics.sparsemax_score(), metrics.jensen_shannon()

    yield "`sample`", partial(sample, probabilities), "`multinomial`", partial(torch.multinomial, probabilities, 1)
    yield (
        "`entmax_sample`",
        partial(entmax_sample, scores),
        "softmax, `multinomial`",
        lambda: scores.softmax(-1).multinomial(1),
    )
    yield "`SparseMetrics`, all three", measure, "`cross_entropy`", partial(functional.cross_entropy, scores, gold)


def sequences(batch: int, tokens: int) -> Iterator[Row]:
    """Both models write exactly 10 tokens, so that the decoders take as many steps with each."""
    scores = 4 * torch.randn(256, tokens)
    scores[:, 0] = -math.inf  # token 0 ends a sequence

    def step(mapping: Callable[[Tensor], Tensor], prefixes: Tensor, state: None) -> tuple[Tensor, None]:
        if prefixes.shape[1] > 10:
            return torch.eye(1, tokens).expand(len(prefixes), -1), state
        return mapping(scores.index_select(0, prefixes[:, -1] % len(scores))), state

    for decoder in (beam_search, sample_sequences):
        ours, peer = (
            partial(decoder, partial(step, mapping), torch.arange(batch), end=0, max_length=30)
            for mapping in (entmax15, torch.nn.Softmax(-1))
        )
        yield f"`{decoder.__name__}`, 10 steps of 1.5-entmax", ours, "with softmax", peer


# One small item, a training batch, and items of ten times the usual size.
SIZES: list[tuple[Callable[..., Iterator[Row]], list[tuple[int, ...]]]] = [
    (tagging, [(1, 10), (32, 40), (2, 400)]),
    (structured_attention, [(1, 10), (32, 30), (2, 300)]),
    (multihead, [(1, 16), (16, 128), (1, 1280)]),
    (continuous, [(1, 20), (64, 200), (8, 2000), (1, 7, 7), (64, 14, 14), (8, 44, 44)]),
    (densities, [(1, 16), (64, 100), (64, 1000)]),
    (function_modules, [(1, 32), (4096, 100), (4096, 1000)]),
    (next_tokens, [(1, 100), (64, 32_000), (8, 320_000)]),
    (sequences, [(1, 100), (64, 1000), (64, 10_000)]),
]


def layers() -> None:
    """Inputs are random and layers untrained. Rows that have gradients count the forward and backward passes."""
    torch.manual_seed(0)
    print("| Work | Size | Ours, ms | Peer | Peer, ms | Ratio |\n" + "|---" * 6 + "|")
    for rows, sizes in SIZES:
        for size in sizes:
            for work, call, peer_name, peer_call in rows(*size):
                ours, peer = fastest(call, BUDGET).seconds, peer_call and fastest(peer_call, BUDGET).seconds
                cells = [milliseconds(peer), f"{peer / ours:.2f}"] if peer else ["not installed", ""]
                shape = " x ".join(f"{side:,}" for side in size)
                print("| " + " | ".join([work, shape, milliseconds(ours), peer_name, *cells]) + " |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    layers()
