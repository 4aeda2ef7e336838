from typing import Any

from numpy.typing import NDArray

from sparsemap._ext.base.threads import Job

_Array = NDArray[Any]

HIDDEN: int
FREE: int
AT_LOWER: int
AT_UPPER: int
DISORDERED: int
INFEASIBLE: int

class RowJob(Job):
    def run_rows(self, threads: int) -> None: ...

class EntmaxJob(RowJob):
    def __init__(
        self, scores: _Array, mask: _Array | None, out: _Array, alpha: float, alphas: _Array | None
    ) -> None: ...

class EntmaxBackwardJob(RowJob):
    def __init__(
        self,
        p: _Array,
        grad: _Array,
        out: _Array,
        tempered: bool,
        parameter: float,
        parameters: _Array | None,
        groups: _Array | None,
        parameter_grads: _Array | None = None,
    ) -> None: ...

class LossJob(EntmaxJob):
    n_counted: int
    def __init__(
        self,
        scores: _Array,
        mask: _Array | None,
        out: _Array,
        losses: _Array,
        counts: _Array | None,
        alpha: float,
        alphas: _Array | None,
        target: _Array,
        smoothing: float,
        ignored: float,
    ) -> None: ...
    def total(self) -> float: ...

class LossGradientJob(RowJob):
    def __init__(
        self,
        p: _Array,
        out: _Array,
        scale: float,
        scales: _Array | None,
        target: _Array,
        counts: _Array | None,
        smoothing: float,
    ) -> None: ...

class TemperedJob(EntmaxJob):
    def __init__(
        self, scores: _Array, mask: _Array | None, out: _Array, temperature: float, temperatures: _Array | None
    ) -> None: ...

class TopKJob(EntmaxJob):
    def __init__(self, scores: _Array, mask: _Array | None, out: _Array, k: int) -> None: ...

class PooledJob(RowJob):
    def __init__(
        self, scores: _Array, mask: _Array | None, out: _Array, groups: _Array, penalty: float, neighbours: bool
    ) -> None: ...

class BoundedJob(RowJob):
    def __init__(
        self,
        scores: _Array,
        mask: _Array | None,
        out: _Array,
        lower: _Array,
        upper: _Array,
        states: _Array,
        softmax: bool,
        tolerance: float,
    ) -> None: ...

class BoundedGradientJob(RowJob):
    def __init__(
        self,
        p: _Array,
        out: _Array,
        grad: _Array,
        states: _Array,
        for_lower: _Array | None,
        for_upper: _Array | None,
        softmax: bool,
    ) -> None: ...

class RankedJob(RowJob):
    def __init__(
        self, scores: _Array, mask: _Array | None, out: _Array, states: _Array, temperature: float
    ) -> None: ...

class SoftRankJob(RankedJob): ...
class SoftSortJob(RankedJob): ...

class SoftTopKJob(RankedJob):
    def __init__(
        self, scores: _Array, mask: _Array | None, out: _Array, states: _Array, temperature: float, k: int
    ) -> None: ...

class RankedGradientJob(RowJob):
    def __init__(self, results: _Array, out: _Array, grad: _Array, record: _Array, slope: float | None) -> None: ...

class HingeJob(RowJob):
    def __init__(
        self,
        scores: _Array,
        mask: _Array | None,
        out: _Array,
        losses: _Array,
        margin_slopes: _Array,
        margin: float,
        margins: _Array | None,
        target: _Array,
    ) -> None: ...
