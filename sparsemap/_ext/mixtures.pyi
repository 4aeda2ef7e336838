from sparsemap._arrays import Numbers
from sparsemap._ext.jobs import Job

class MeasureJob(Job):
    def __init__(self, faces: Numbers, starts: Numbers, sizes: Numbers) -> None: ...

class MarkJob(Job):
    def __init__(self, faces: Numbers, starts: Numbers, marks: Numbers) -> None: ...

class ReadJob(Job):
    def __init__(
        self,
        faces: Numbers,
        starts: Numbers,
        offsets: Numbers,
        probabilities: Numbers,
        structures: Numbers,
        places: Numbers,
        labels: Numbers | None,
    ) -> None: ...

class WeighJob(Job):
    def __init__(
        self,
        faces: Numbers,
        starts: Numbers,
        offsets: Numbers,
        marginals: Numbers,
        probabilities: Numbers,
        transposed: bool,
    ) -> None: ...
