"""Every mapping and loss with fixed parameters, for the tests of what they have in common."""

from functools import partial

import numpy as np
import pytest

import sparsemap as sm

RUNNING_EXAMPLE = np.array([1, 0.8, 0.5, -1.2])

THRESHOLDS = {
    "sparsemax": sm.sparsemax,
    "top-2": partial(sm.sparsemax, k=2),
    "entmax15": sm.entmax15,
    **{f"entmax {alpha}": partial(sm.entmax, alpha=alpha) for alpha in (1, 1.05, 1.25, 1.3, 3)},
    "entmax, array": partial(sm.entmax, alpha=np.array(1.7)),
    "sparsegen": partial(sm.sparsegen, transform=lambda x: 2 * x, lam=-2),
    "sparsegen_lin": partial(sm.sparsegen_lin, lam=0.3),
    "sparsehourglass": partial(sm.sparsehourglass, q=0.5),
}
MAPPINGS = {
    **THRESHOLDS,
    "fusedmax": partial(sm.fusedmax, penalty=0.1),
    "oscarmax": partial(sm.oscarmax, penalty=0.05),
    "constrained_softmax": partial(sm.constrained_softmax, upper=1, lower=1 / 1024),
    "constrained_sparsemax": partial(sm.constrained_sparsemax, upper=1, lower=1 / 1024),
}
# These share the habits of the mappings, but give no distribution.
RANKS = {
    "soft_rank": partial(sm.soft_rank, temperature=0.3),
    "soft_sort": partial(sm.soft_sort, temperature=3),
    "soft_topk": partial(sm.soft_topk, k=2, temperature=0.7),
}
MAPPINGS_AND_RANKS = MAPPINGS | RANKS
ON_DEVICE = {**THRESHOLDS, "soft_topk": RANKS["soft_topk"]}
LOSSES = {
    "sparsemax": sm.sparsemax_loss,
    "entmax15": sm.entmax15_loss,
    **{f"entmax {alpha}": partial(sm.entmax_loss, alpha=alpha) for alpha in (1, 1.3, 3)},
    "entmax, array": partial(sm.entmax_loss, alpha=np.array(1.7)),
}
HINGES = {
    "sparsemax": sm.sparsemax_hinge_loss,
    "sparsegen_lin": partial(sm.sparsegen_lin_hinge_loss, lam=0.6),
    "sparsehourglass": partial(sm.sparsehourglass_hinge_loss, q=0.25),
}


def each(name, cases):
    return pytest.mark.parametrize(name, cases.values(), ids=cases.keys())
