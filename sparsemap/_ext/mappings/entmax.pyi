from sparsemap._base.arrays import Numbers
from sparsemap._ext.mappings.rowwise import RowJob

class EntmaxJob(RowJob):
    def __init__(
        self, scores: Numbers, mask: Numbers | None, out: Numbers, alpha: float, alphas: Numbers | None
    ) -> None: ...
