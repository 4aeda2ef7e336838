from sparsemap._base.arrays import Numbers
from sparsemap._ext.mappings.entmax import EntmaxJob
from sparsemap._ext.mappings.rowwise import RowJob

class LossJob(EntmaxJob):
    n_counted: int
    def __init__(
        self,
        scores: Numbers,
        mask: Numbers | None,
        out: Numbers,
        losses: Numbers,
        counts: Numbers | None,
        alpha: float,
        alphas: Numbers | None,
        target: Numbers,
        smoothing: float,
        ignored: float,
    ) -> None: ...
    def total(self) -> float: ...

class LossGradientJob(RowJob):
    def __init__(
        self,
        p: Numbers,
        out: Numbers,
        scale: float,
        scales: Numbers | None,
        target: Numbers,
        counts: Numbers | None,
        smoothing: float,
    ) -> None: ...
