from sparsemap._base.arrays import Numbers
from sparsemap._ext.mappings.rowwise import RowJob

class EntmaxBackwardJob(RowJob):
    def __init__(
        self,
        p: Numbers,
        vector: Numbers,
        out: Numbers,
        tempered: bool,
        parameter: float,
        parameters: Numbers | None,
        groups: Numbers | None,
        parameter_grads: Numbers | None = None,
    ) -> None: ...
