"""Sparse replacements for softmax and cross-entropy, and differentiable ranks, sorting and top-k.

A *mapping* is a function of one row of scores, where a *row* is the scores along the axis `dim`. Most mappings return a
probability distribution, as softmax does, but can give exact zeros. Import them from the top level, as in
`sparsemap.sparsemax`. The rules below hold for all of them, unless a function says otherwise.

**Arrays.** The scores are a NumPy array, a list or a torch tensor. A tensor gives a tensor of the same dtype on the
same device, and anything else gives a NumPy array. Half precision is computed in float32. A loss of half-precision
scores is also returned in float32.

**Masks.** `mask` is boolean, broadcasts to the scores, and is True where a score counts. A masked score or a score of
`-inf` is treated as absent, so its output and its gradient are zero. A row with no other scores gives all zeros.

**Extreme scores.** A very low score such as `-1e9`, a very high one, or a shift of the whole row costs no accuracy. But
unlike `-inf`, a very low score still counts as a score. That matters in `sparsehourglass`, in `soft_sort` and in label
smoothing, so use a mask there.

**Errors.** NaN or `+inf` in an unmasked score makes its row NaN, and raises nothing. A bad parameter raises
`ValueError`. So does a `numpy.ma` array; pass `mask` instead.

**Gradients.** With tensors, every function is differentiable in the scores. Autocast, `vmap`, `jvp`, double backward
and `torch.compile(fullgraph=True)` all work. `sparsemap.nn` describes exporting.

**Devices.** On the CPU, the rows are solved by compiled code on several threads. On another device, such as a GPU,
there are two routes:

- The entmax and sparsegen families, `soft_topk` and all losses run as torch operations on the device.
- `fusedmax`, `oscarmax`, the constrained mappings, `soft_rank` and `soft_sort` copy the scores to the CPU and back.

The first route never waits for the CPU, so it cannot check the values in a tensor. There, a bad target or a bad tensor
of alphas gives NaN instead of an error.
"""

from sparsemap.mappings.constrained import constrained_softmax, constrained_sparsemax
from sparsemap.mappings.hinges import sparsegen_lin_hinge_loss, sparsehourglass_hinge_loss, sparsemax_hinge_loss
from sparsemap.mappings.losses import entmax15_loss, entmax_loss, sparsemax_loss
from sparsemap.mappings.pooled import fusedmax, oscarmax
from sparsemap.mappings.ranks import soft_rank, soft_sort, soft_topk
from sparsemap.mappings.scaled import sparsegen, sparsegen_lin, sparsehourglass
from sparsemap.mappings.tsallis import entmax, entmax15, sparsemax

__all__ = [
    "constrained_softmax",
    "constrained_sparsemax",
    "entmax",
    "entmax15",
    "entmax15_loss",
    "entmax_loss",
    "fusedmax",
    "oscarmax",
    "soft_rank",
    "soft_sort",
    "soft_topk",
    "sparsegen",
    "sparsegen_lin",
    "sparsegen_lin_hinge_loss",
    "sparsehourglass",
    "sparsehourglass_hinge_loss",
    "sparsemax",
    "sparsemax_hinge_loss",
    "sparsemax_loss",
]
