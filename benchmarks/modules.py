"""Each layer of sparsemap.nn beside the dense layer that it replaces, in float32."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from peers import needs
from timing import Timed, fastest, milliseconds
from torch import Tensor

from sparsemap import entmax15, nn
from sparsemap.decoding import beam_search, entmax_sample

BUDGET = 0.4  # seconds for each timing


def training_step(call: Callable[[], Tensor]) -> Timed:
    """Forward and backward."""
    output = call()
    grad = torch.randn_like(output)
    output.backward(grad)  # autograd imports modules on its first call
    return fastest(lambda: call().backward(grad), BUDGET)


def print_row(work: str, ours: Timed, peer_name: str, peer: Timed | None) -> None:
    cells = [milliseconds(peer.seconds), f"{peer.seconds / ours.seconds:.2f}"] if peer else ["not installed", ""]
    print("| " + " | ".join([work, milliseconds(ours.seconds), peer_name, *cells]) + " |", flush=True)


def padded(batch: int, n: int, features: int) -> tuple[Tensor, Tensor]:
    """States, and a mask that keeps between half and all of each item."""
    return torch.randn(batch, n, features, requires_grad=True), torch.arange(n) < torch.randint(
        n // 2, n + 1, (batch, 1)
    )


@needs("torchcrf")
def with_crf(torchcrf: Any, tagger: nn.SequenceTagger, time: Callable[[Any], Timed]) -> Timed:
    crf = torchcrf.CRF(tagger.num_tags, batch_first=True)
    crf.load_state_dict(tagger.state_dict())
    return time(crf)


def tagging() -> None:
    tagger, (emissions, mask) = nn.SequenceTagger(17, batch_first=True), padded(32, 40, 17)
    tags = torch.randint(17, mask.shape)

    def loss(scale: float) -> Callable[[Any], Timed]:
        return lambda layer: training_step(lambda: layer(scale * emissions, tags, mask))

    # Flat scores mix many sequences, and the solver's time follows their number.
    for work, time in (
        *((f"loss, scores of deviation {scale}", loss(scale)) for scale in (0.1, 1, 3)),
        ("decode", lambda layer: fastest(torch.no_grad()(lambda: layer.decode(emissions, mask)), BUDGET)),
    ):
        print_row(f"`SequenceTagger` {work}, 32 x 40, 17 tags", time(tagger), "pytorch-crf", with_crf(tagger, time))


def structured_attention() -> None:
    (states, mask), (others, other_mask) = padded(32, 30, 128), padded(32, 30, 128)
    tree, matching = nn.TreeAttention(128), nn.MatchingAttention(128)

    def softmax(layer: Any, keys: Tensor, real: Tensor) -> Tensor:
        return torch.nn.functional.scaled_dot_product_attention(
            layer.query(states), layer.key(keys), keys, real[:, None]
        )

    for work, ours, peer in (
        ("`TreeAttention`", lambda: tree(states, mask=mask)[0], lambda: softmax(tree, states, mask)),
        (
            "`MatchingAttention`",
            lambda: matching(states, others, mask=(mask, other_mask))[0],
            lambda: softmax(matching, others, other_mask),
        ),
    ):
        print_row(f"{work}, 32 x 30 x 128", training_step(ours), "softmax attention", training_step(peer))


def multihead() -> None:
    states, mask = padded(16, 128, 256)

    def time(layer: torch.nn.MultiheadAttention) -> Timed:
        return training_step(lambda: layer(states, states, states, ~mask, need_weights=False)[0])

    peer = time(torch.nn.MultiheadAttention(256, 8, batch_first=True))
    for name, learn in (("learned alphas", True), ("alpha 1.5", False)):
        ours = time(nn.EntmaxMultiheadAttention(256, 8, batch_first=True, alpha=1.5, learn_alpha=learn))
        print_row(f"`EntmaxMultiheadAttention`, {name}, 16 x 128 x 256, 8 heads", ours, "`MultiheadAttention`", peer)


def continuous() -> None:
    (sequences, mask), images = padded(64, 200, 128), torch.randn(64, 14, 14, 128, requires_grad=True)
    line = sequences, torch.rand(64, requires_grad=True), torch.full((64,), 0.01, requires_grad=True)
    plane = (
        images,
        torch.rand(64, 2, requires_grad=True),
        torch.tensor([[0.04, 0.01], [0.01, 0.02]]).repeat(64, 1, 1).requires_grad_(),
    )
    for work, centres, inputs, real in (
        ("64 x 200 x 128, 64 bases", 32, line, mask),
        ("64 x 14 x 14 x 128, 98 bases", (7, 7), plane, None),
    ):

        def time(density: str, centres: Any = centres, inputs: Any = inputs, real: Tensor | None = real) -> Timed:
            layer = nn.ContinuousAttention(centres, density=density)
            return training_step(lambda: layer(*inputs, mask=real)[0])

        print_row(
            f"`ContinuousAttention`, sparsemax, {work}", time("sparsemax"), "its softmax density", time("softmax")
        )


def decoding() -> None:
    scores, bigrams = torch.randn(64, 32_000), 4 * torch.randn(1000, 1000)
    bigrams[:, 0] = 12  # token 0 ends a sequence

    def search(mapping: Callable[[Tensor], Tensor]) -> Timed:
        def step(prefixes: Tensor, state: None) -> tuple[Tensor, None]:
            return mapping(bigrams[prefixes[:, -1]]), state

        return fastest(lambda: beam_search(step, torch.arange(1, 65), end=0, width=5, max_length=30), BUDGET)

    peer = fastest(lambda: torch.multinomial(scores.softmax(-1), 1), BUDGET)
    print_row(
        "`entmax_sample`, 64 x 32,000", fastest(lambda: entmax_sample(scores), BUDGET), "softmax, `multinomial`", peer
    )
    dense = search(lambda x: x.softmax(-1))
    print_row("`beam_search`, 1.5-entmax bigrams, 64 items, 1,000 tokens", search(entmax15), "with softmax", dense)


def layers() -> None:
    """Inputs are random and layers untrained. Rows that have gradients count the forward and backward passes."""
    torch.manual_seed(0)
    print("| Work | Ours, ms | Peer | Peer, ms | Ratio |\n" + "|---" * 5 + "|")
    for rows in (tagging, structured_attention, multihead, continuous, decoding):
        rows()


if __name__ == "__main__":
    torch.set_num_threads(1)
    layers()
