"""Natural language inference with latent dependency trees or matchings, beside softmax attention.

Each word reads its head and its dependents, and is then compared with what it aligns to in the other sentence. The
four models have the same parameters, and differ only in how scores become heads or alignments. Only the label of the
pair is supervised. Give three files in SICK's format, or none to use generated pairs.
"""

import random
from collections.abc import Sequence

import torch
from common.files import run
from common.layers import ArcScorer, BiLSTM, SharedDropout, pad
from common.sentences import (
    RELATIONS,
    Batch,
    Classifier,
    Item,
    fit_classifier,
    options_and_splits,
    read_pairs,
    real_words,
)
from common.training import command_line, print_results, run_each
from torch import Tensor, nn

from sparsemap import Distribution
from sparsemap.nn import MatchingAttention, TreeAttention

STEM = 4  # words that share this many first letters count as the same word


def same_words(items: Sequence[Item], n: int) -> Tensor:
    """(item, premise word, hypothesis word). This compares the text, so it holds for unknown words too."""
    stems: dict[str, int] = {}
    sentences = [
        [stems.setdefault(word[:STEM], len(stems) + 1) for word in s] for item in items for s in item.sentences
    ]
    premises, hypotheses = pad(sentences).view(-1, 2, n).unbind(1)
    return ((premises[:, :, None] == hypotheses[:, None]) & (premises[:, :, None] > 0)).float()


def both_ways(pairwise: Tensor) -> Tensor:
    """Appends the transposes, because a batch lists all its premises and then all its hypotheses."""
    return torch.cat([pairwise, pairwise.mT])


def other_side(sentences: Tensor) -> Tensor:
    return sentences.roll(len(sentences) // 2, 0)


def softmax(scores: Tensor, real_columns: Tensor) -> Tensor:
    return scores.masked_fill(~real_columns[:, None], -torch.inf).softmax(-1)


def encode_tree(roles: Tensor, arcs: Tensor) -> Tensor:
    """A graph convolution over arcs [dependent, head]: each word combines itself, its head and its dependents."""
    as_itself, as_head, as_dependent = roles.chunk(3, -1)
    return torch.relu(as_itself + arcs @ as_head + arcs.mT @ as_dependent)


class SoftmaxAttention(Classifier):
    """Each word chooses its head, and its counterpart in the other sentence, by a softmax of its own."""

    width, dropout_rate, hiding_rate = 64, 0.2, 0.05

    def __init__(self, train: Sequence[Item]) -> None:
        super().__init__(train)
        width = self.width
        self.embed, self.embed_overlap = self.embedding(width, 0.3), nn.Embedding(2, 16)
        self.context = BiLSTM(width + 16, width)
        self.score_arcs = ArcScorer(width, width // 2)
        self.roles = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)
        self.same_word_bonus = nn.Parameter(torch.tensor(2.0))
        self.compare = nn.Sequential(nn.Linear(4 * width, width), nn.ReLU())
        self.classify = nn.Sequential(
            nn.Dropout(self.dropout_rate), nn.Linear(4 * width, width), nn.ReLU(), nn.Linear(width, len(RELATIONS))
        )
        self.dropout = SharedDropout(self.dropout_rate)

    def read_words(self, batch: Batch, same: Tensor) -> Tensor:
        embedded = self.dropout(self.embed(self.hide_some(batch.words)))
        overlap = self.embed_overlap(both_ways(same).amax(-1).long())
        return embedded + self.context(torch.cat([embedded, overlap], -1), batch.lengths)

    def read_tree(self, states: Tensor, real: Tensor) -> Tensor:
        return encode_tree(self.roles(states), softmax(self.score_arcs(states), real) * real[..., None])

    def align(self, states: Tensor, scores: Tensor, real: Tensor) -> Tensor:
        return softmax(both_ways(scores), other_side(real)) @ other_side(states)

    def forward(self, batch: Batch) -> Tensor:
        real, same = real_words(batch), same_words(batch.items, batch.words.shape[1])
        states = self.read_words(batch, same)
        states = states + self.read_tree(states, real)
        premises, hypotheses = self.project(states).chunk(2)
        aligned = self.align(states, premises @ hypotheses.mT / self.width**0.5 + self.same_word_bonus * same, real)
        compared = self.compare(torch.cat([states, aligned, states - aligned, states * aligned], -1)) * real[..., None]
        pooled = torch.cat([compared.max(1).values, compared.sum(1) / batch.lengths[:, None]], -1)
        logits: Tensor = self.classify(torch.cat(pooled.chunk(2), -1))
        return logits


class TreeMarginals(SoftmaxAttention):
    """The encoder runs once, on the mean of the trees."""

    temperature = 1.0

    def __init__(self, train: Sequence[Item]) -> None:
        super().__init__(train)
        self.attend = TreeAttention(temperature=self.temperature)

    def read_tree(self, states: Tensor, real: Tensor) -> Tensor:
        _, arcs = self.attend(states, mask=real, scores=self.score_arcs(states))
        return encode_tree(self.roles(states), arcs)

    def trees(self, states: Tensor, real: Tensor) -> Distribution:
        return self.attend.factor(states, mask=real, scores=self.score_arcs(states)).solve().distribution()

    def describe_trees(self, item: Item, most: int = 3) -> str:
        batch, lines = self.encode([item]), []
        states = self.read_words(batch, same_words([item], batch.words.shape[1]))
        trees = self.trees(states, real_words(batch))
        for index, words in enumerate(item.sentences):
            own = (trees.batch_index == index) & (trees.probabilities > 0)
            ranked = sorted(zip(trees.probabilities[own].tolist(), trees.structures[own].tolist(), strict=True))[::-1]
            lines.append(f"{' '.join(words)}: the top {min(most, len(ranked))} of {len(ranked)} trees")
            lines += [f"  {probability:.3f} {bracketed(words, heads)}" for probability, heads in ranked[:most]]
        return "\n".join(lines)


class TreeExpectation(TreeMarginals):
    """The encoder runs on each tree of each sentence, all in one batch, and its outputs are averaged exactly."""

    temperature = 0.1  # A low temperature gives each sentence few trees.

    def read_tree(self, states: Tensor, real: Tensor) -> Tensor:
        trees = self.trees(states, real)
        return trees.expectation(encode_tree(self.roles(states).index_select(0, trees.batch_index), trees.parts))


class Matchings(SoftmaxAttention):
    """Words compete for their counterparts: the shorter sentence is matched one to one."""

    def __init__(self, train: Sequence[Item]) -> None:
        super().__init__(train)
        self.match = MatchingAttention()

    def align(self, states: Tensor, scores: Tensor, real: Tensor) -> Tensor:
        from_hypotheses, from_premises, _ = self.match(*states.chunk(2), mask=real.chunk(2), scores=scores)
        return torch.cat([from_hypotheses, from_premises])


MODELS = {
    "softmax": SoftmaxAttention,
    "marginals": TreeMarginals,
    "expectation": TreeExpectation,
    "matching": Matchings,
}


def bracketed(words: Sequence[str], heads: Sequence[int], head: int = 0) -> str:
    """The subtrees under `head`, each as (word dependents...)."""
    subtrees = [(word, bracketed(words, heads, i)) for i, word in enumerate(words, 1) if heads[i - 1] == head]
    return " ".join(f"({word} {below})" if below else word for word, below in subtrees)


def generate_pair() -> Item:
    """The hypothesis drops an adjective. It may also change the subject, or the verb, or deny the premise."""
    adjective = random.choice(["young", "old", "small", "tired"])
    subject, other_subject = random.sample(["man", "woman", "dog", "cat", "child", "bird"], 2)
    verb, other_verb = random.sample(["running", "eating", "sleeping", "singing", "jumping"], 2)
    hypotheses = [
        [f"a {subject} is {verb}"],
        [f"a {other_subject} is {verb}", f"a {subject} is {other_verb}", f"no {subject} is {other_verb}"],
        [f"no {subject} is {verb}", f"there is no {subject} {verb}"],
    ]
    label = random.randrange(len(RELATIONS))
    return Item((f"a {adjective} {subject} is {verb}".split(), random.choice(hypotheses[label]).split()), label)


def main(argv: Sequence[str] | None = None) -> None:
    options = command_line(__doc__, epochs=10)
    options.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS), help="default: all")
    args, (train, dev, test) = options_and_splits(options, argv, read_pairs, generate_pair)

    def train_and_test(kind: type[SoftmaxAttention]) -> str:
        model = fit_classifier(kind(train), train, dev, args.epochs)
        if isinstance(model, TreeMarginals):
            print(model.describe_trees(dev[0]))
        return model.describe_accuracy(dev, test)

    print_results(run_each({name: MODELS[name] for name in args.models}, args.seed, train_and_test))


if __name__ == "__main__":
    run(main)
