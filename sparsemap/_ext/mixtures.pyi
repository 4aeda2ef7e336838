from sparsemap._base.arrays import Numbers
from sparsemap._ext.jobs import Job

MAX_STRUCTURES: int

class MeasureJob(Job):
    total: int
    complete: bool
    def __init__(self, faces: Numbers, starts: Numbers, sizes: Numbers, offsets: Numbers) -> None: ...

def first_difference(first: Numbers, second: Numbers, count: int, items: list[int], share: float) -> int: ...

class RestrictJob(Job):
    def __init__(self, faces: Numbers, starts: Numbers, scores: Numbers, marginals: Numbers, kept: Numbers) -> None: ...

class ReadJob(Job):
    def __init__(
        self,
        faces: Numbers,
        starts: Numbers,
        offsets: Numbers,
        probabilities: Numbers,
        items: Numbers,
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
