"""Three output layers for named entities, with the same calls.

Each takes `width` scores for each word, as (sentence, word, width). Tags are numbered as `tag_names` lists them.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig

from sparsemap.nn import SegmentTagger, SequenceTagger, TagScheme, span_rules

UNKNOWN_TAG = -100
FORBIDDEN = -1e4  # pytorch-crf gives NaN for -inf.


def tag_names(kinds: Sequence[str]) -> list[str]:
    """O is tag 0. Counting the kinds from 1, kind k has the tags 2k - 1 and 2k."""
    return ["O", *(f"{role}-{kind}" for kind in kinds for role in "BI")]


class TaggerHead(nn.Module):
    def __init__(self, config: PreTrainedConfig) -> None:
        super().__init__()
        self.width = config.num_labels
        self.tagger = SequenceTagger(self.width, batch_first=True, rules=span_rules(config.id2label))

    def loss(self, scores: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        return self.tagger.loss(scores, tags, lengths=lengths, reduction="mean")

    def decode(self, scores: Tensor, lengths: Tensor) -> list[list[int]]:
        return self.tagger.decode(scores, lengths=lengths)


class SegmentsHead(nn.Module):
    """An entity scores what its tags do, and two things that tags cannot see: its last word, and its width."""

    def __init__(self, config: PreTrainedConfig) -> None:
        super().__init__()
        self.scheme = TagScheme(config.id2label)
        kinds = len(self.scheme.labels) - 1
        self.width = config.num_labels + kinds
        self.tagger = SegmentTagger(1 + kinds)
        self.width_scores = nn.Parameter(torch.zeros(config.longest_entity, kinds))

    def segment_scores(self, scores: Tensor) -> Tensor:
        """(sentence, first word, width - 1, label). An O is one word wide."""
        widths, kinds = self.width_scores.shape
        windows = nn.functional.pad(scores, (0, 0, 0, widths - 1)).unfold(1, widths, 1).mT
        outside, tags, last = windows.split([1, 2 * kinds, kinds], -1)
        tags = torch.cat([tags[:, :, :1, ::2], tags[:, :, 1:, 1::2]], 2)  # A B tag, and then I tags.
        too_wide = torch.arange(widths, device=scores.device)[:, None] > 0
        return torch.cat([outside.masked_fill(too_wide, -torch.inf), tags.cumsum(2) + last + self.width_scores], -1)

    def loss(self, scores: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        gold = self.scheme.to_segments(tags, real_words(scores, lengths))
        return self.tagger.loss(self.segment_scores(scores), gold, lengths=lengths, reduction="mean")

    def decode(self, scores: Tensor, lengths: Tensor) -> list[list[int]]:
        return list(map(self.scheme.to_tags, self.tagger.decode(self.segment_scores(scores), lengths=lengths)))


class CRFHead(nn.Module):
    """The baseline: pytorch-crf under the same rules, trained on the marginal likelihood of the known tags."""

    def __init__(self, config: PreTrainedConfig) -> None:
        from torchcrf import CRF  # Only this head needs it.

        super().__init__()
        self.width = config.num_labels
        self.crf = CRF(self.width, batch_first=True)
        rules, device = span_rules(config.id2label), self.crf.transitions.device
        with torch.no_grad():
            self.crf.transitions.masked_fill_(~rules.transitions.to(device), FORBIDDEN)
            self.crf.start_transitions.masked_fill_(~rules.start.to(device), FORBIDDEN)

    def loss(self, scores: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        real, known, path = real_words(scores, lengths), tags != UNKNOWN_TAG, tags.clamp(min=0)
        if known[real].all():
            return -self.crf(scores, path, real, reduction="mean")
        # The loss is log Z less the log Z of the paths that agree with the known tags. The CRF returns a path's score
        # less log Z, so for any one path that agrees, the difference of two results is the loss. They share a batch.
        ruled_out = known[..., None] & (path[..., None] != torch.arange(self.width, device=tags.device))
        both = torch.cat([scores.masked_fill(ruled_out, FORBIDDEN), scores])
        agreeing, free = self.crf(both, path.repeat(2, 1), real.repeat(2, 1), reduction="none").chunk(2)
        return (agreeing - free).mean()

    def decode(self, scores: Tensor, lengths: Tensor) -> list[list[int]]:
        return self.crf.decode(scores, real_words(scores, lengths))


def real_words(scores: Tensor, lengths: Tensor) -> Tensor:
    return torch.arange(scores.shape[1], device=scores.device) < lengths[:, None]


HEADS = {"tagger": TaggerHead, "segments": SegmentsHead, "crf": CRFHead}
