"""ListOps valency tagging: tag each operator of a nested expression with its number of arguments.

In [MAX 2 [MIN 4 7 1 ] 0 ] both operators have valency 3. The tagger sees only a token and the sum of its
dependents' embeddings, so it depends on the tree that it is given: a fixed left-to-right chain, a latent tree, or
a latent tree with a budget of dependents for each head. No tree is ever supervised.
"""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from common.layers import ArcScorer, BiLSTM, pad
from common.training import (
    command_line,
    fit,
    in_groups,
    positive,
    print_results,
    run_each,
    seed_everything,
    shuffled_groups,
)
from torch import Tensor, nn

from sparsemap import Budget, DepTree, FactorGraph

OPERATORS, DIGITS, CLOSE = ["[MAX", "[MIN", "[MED", "[SM"], list("0123456789"), "]"
VOCABULARY = {token: index for index, token in enumerate([*OPERATORS, *DIGITS, CLOSE])}
MAX_VALENCY, MAX_TOKENS = 5, 40
UNTAGGED = -100  # cross_entropy ignores this label by default.

Expression = list[tuple[str, int]]  # tokens and their tags


class Batch(NamedTuple):
    tokens: Tensor
    lengths: Tensor
    valencies: Tensor


def generate_expression(depth: int = 5) -> Expression:
    valency = random.randint(2, MAX_VALENCY)
    expression = [(random.choice(OPERATORS), valency)]
    for _ in range(valency):
        nested = depth > 1 and random.random() < 0.25
        expression += generate_expression(depth - 1) if nested else [(random.choice(DIGITS), UNTAGGED)]
    return [*expression, (CLOSE, UNTAGGED)]


def generate_expressions(count: int) -> list[Expression]:
    """Distinct expressions with some nesting, so that no test item is trivial or was seen in training."""
    found: dict[tuple[tuple[str, int], ...], Expression] = {}
    while len(found) < count:
        expression = generate_expression()
        if MAX_VALENCY + 2 < len(expression) <= MAX_TOKENS:
            found[tuple(expression)] = expression
    return random.sample(list(found.values()), count)


def encode(expressions: Sequence[Expression]) -> Batch:
    tokens = pad([[VOCABULARY[token] for token, _ in expression] for expression in expressions])
    valencies = pad([[valency for _, valency in expression] for expression in expressions], UNTAGGED)
    return Batch(tokens, torch.tensor([len(expression) for expression in expressions]), valencies)


def left_to_right(scores: Tensor, lengths: Tensor) -> Tensor:
    """Each token depends on the one before it, whatever the scores."""
    n = scores.shape[-1]
    return torch.ones(n - 1).diag(-1) * (torch.arange(n) < lengths[:, None])[..., None]


def latent_tree(scores: Tensor, lengths: Tensor) -> Tensor:
    return DepTree(scores, lengths).solve().marginals


def latent_tree_with_budget(scores: Tensor, lengths: Tensor) -> Tensor:
    graph = FactorGraph(batch_dims=1)
    arcs = graph.variable_from(scores)
    graph.add(DepTree(arcs, lengths))
    # Row h lists the arcs out of head h. It leaves out the diagonal, where h's own root arc lies.
    heads = np.arange(scores.shape[-1])[:, None]
    dependents = (heads + np.arange(1, len(heads))) % len(heads)
    graph.add(Budget(arcs[dependents, heads], MAX_VALENCY, dim=1))
    graph.solve()
    return arcs.value


Structure = Callable[[Tensor, Tensor], Tensor]
STRUCTURES: dict[str, Structure] = {
    "left to right": left_to_right,
    "latent tree": latent_tree,
    "tree and budget": latent_tree_with_budget,
}


class Tagger(nn.Module):
    def __init__(self, structure: Structure, width: int = 64) -> None:
        super().__init__()
        self.structure = structure
        self.embed_for_arcs = nn.Embedding(len(VOCABULARY), width)
        self.context = BiLSTM(width, 2 * width)
        self.score_arcs = ArcScorer(2 * width, width)
        self.embed_for_tags = nn.Embedding(len(VOCABULARY), width)
        self.tag = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, MAX_VALENCY + 1))

    def forward(self, batch: Batch) -> Tensor:
        scores = self.score_arcs(self.context(self.embed_for_arcs(batch.tokens), batch.lengths))
        arcs = self.structure(scores, batch.lengths) * (1 - torch.eye(scores.shape[-1]))
        tokens = self.embed_for_tags(batch.tokens)
        logits: Tensor = self.tag(torch.cat([tokens, arcs.mT @ tokens], -1))
        return logits


def accuracy(tagger: Tagger, expressions: Sequence[Expression]) -> float:
    batches = map(encode, in_groups(sorted(expressions, key=len), 64))
    correct = [(tagger(batch).argmax(-1) == batch.valencies)[batch.valencies != UNTAGGED] for batch in batches]
    return 100 * float(torch.cat(correct).double().mean())


def main(argv: Sequence[str] | None = None) -> None:
    options = command_line(__doc__, epochs=20)
    options.add_argument("--size", type=positive, default=4000, help="training expressions; default: %(default)s")
    args = options.parse_args(argv)
    seed_everything(args.seed)
    held_out = max(args.size // 4, 1)
    expressions = generate_expressions(args.size + 2 * held_out)
    dev, test, train = expressions[:held_out], expressions[held_out : 2 * held_out], expressions[2 * held_out :]

    def train_and_test(structure: Structure) -> str:
        tagger = fit(
            Tagger(structure),
            lambda: [encode(group) for group in shuffled_groups(train, 32, len)],
            lambda logits, batch: nn.functional.cross_entropy(logits.mT, batch.valencies),
            lambda model: accuracy(model, dev),
            metric="accuracy",
            epochs=args.epochs,
            learning_rate=2e-3,
        )
        return f"dev accuracy {accuracy(tagger, dev):.1f}, test accuracy {accuracy(tagger, test):.1f}"

    print_results(run_each(STRUCTURES, args.seed, train_and_test))


if __name__ == "__main__":
    main()
