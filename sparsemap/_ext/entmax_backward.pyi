from sparsemap._arrays import Numbers
from sparsemap._ext.rowwise import RowJob

class EntmaxBackwardJob(RowJob):
    def __init__(
        self,
        p: Numbers,
        vector: Numbers,
        out: Numbers,
        alpha: float,
        alphas: Numbers | None = None,
        alpha_grads: Numbers | None = None,
        groups: Numbers | None = None,
    ) -> None: ...
