from sparsemap._base.arrays import Numbers
from sparsemap._engine.layout import Halves
from sparsemap._ext.jobs import Job

class BackwardJob(Job):
    stopped: bool
    def __init__(
        self, count: int, faces: Numbers | bytearray, report: Numbers, inputs: Halves, outputs: Halves
    ) -> None: ...
