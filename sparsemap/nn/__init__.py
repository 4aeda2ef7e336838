"""PyTorch layers: structured attention, taggers, and the mappings and their losses as modules.

Unlike `sparsemap` itself, this package imports torch. Every module can be pickled, copied and saved as a state dict,
and works in half precision and under autocast.

**Padding.** Mark it by `lengths`, or by a `mask` that is False there. If you give both, a position must pass both.
Padding is ignored whatever it holds, and gets zeros. The exception is `EntmaxMultiheadAttention`, which follows torch:
its masks are True where attention is *not* allowed.

**Mappings and losses.** These modules take their function's settings in the constructor, and the tensors and `mask` in
the call. Each setting is an attribute, which you may change between calls.

**The meta device.** A tensor on torch's meta device has a shape but no values. Every module can be built there, and
then made usable by `to_empty(device=...)` and `reset_parameters()`.

**Hugging Face transformers.** The modules work in a transformers 5 model with no code in `_init_weights`.
`from_pretrained` loads what the checkpoint holds, and gives the rest its usual initial values. But it runs your
constructor on the meta device, where `torch.tensor(...)` loses its values. So give rules, margins and arrays of alphas
as lists, as NumPy arrays, or as tensors made with `device="cpu"`. Rules and margins on the meta device raise
`ValueError`. An alpha there gives a warning, unless the checkpoint supplies it.

**Tracing and export.** `torch.export`, `torch.jit.trace` and `make_fx` can trace the mappings, their losses and
`EntmaxMultiheadAttention`, and the batch size may be dynamic. They raise an error on the other layers.
`torch.fx.symbolic_trace` raises an error on all of them, so make the layer a leaf module there. To load a saved program
in another process, first run `import sparsemap.nn`, which registers the operators that it uses.
"""

from sparsemap._backends import torch_rows  # noqa: F401  # torch.export.load looks its operators up by name.
from sparsemap.nn._continuous import ContinuousAttention
from sparsemap.nn._densities import continuous_softmax, continuous_sparsemax
from sparsemap.nn._losses import (
    Entmax15Loss,
    EntmaxLoss,
    SparsegenLinHingeLoss,
    SparsehourglassHingeLoss,
    SparsemaxHingeLoss,
    SparsemaxLoss,
)
from sparsemap.nn._mappings import (
    AdaptiveEntmax,
    ConstrainedSoftmax,
    ConstrainedSparsemax,
    Entmax,
    Entmax15,
    Fusedmax,
    Oscarmax,
    SoftRank,
    SoftSort,
    SoftTopK,
    Sparsegen,
    SparsegenLin,
    Sparsehourglass,
    Sparsemax,
)
from sparsemap.nn._multihead import EntmaxMultiheadAttention
from sparsemap.nn._segment_tagger import SegmentTagger
from sparsemap.nn._structured import MatchingAttention, TreeAttention
from sparsemap.nn._tag_rules import TagRules, span_rules
from sparsemap.nn._tag_scheme import TagScheme
from sparsemap.nn._tagger import SequenceTagger

__all__ = [
    "AdaptiveEntmax",
    "ConstrainedSoftmax",
    "ConstrainedSparsemax",
    "ContinuousAttention",
    "Entmax",
    "Entmax15",
    "Entmax15Loss",
    "EntmaxLoss",
    "EntmaxMultiheadAttention",
    "Fusedmax",
    "MatchingAttention",
    "Oscarmax",
    "SegmentTagger",
    "SequenceTagger",
    "SoftRank",
    "SoftSort",
    "SoftTopK",
    "Sparsegen",
    "SparsegenLin",
    "SparsegenLinHingeLoss",
    "Sparsehourglass",
    "SparsehourglassHingeLoss",
    "Sparsemax",
    "SparsemaxHingeLoss",
    "SparsemaxLoss",
    "TagRules",
    "TagScheme",
    "TreeAttention",
    "continuous_softmax",
    "continuous_sparsemax",
    "span_rules",
]
