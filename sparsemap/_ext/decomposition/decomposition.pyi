from typing import Any

from numpy.typing import NDArray

from sparsemap._ext.base.threads import Job

MAX_STRUCTURES: int

class MeasureJob(Job):
    total: int
    complete: bool
    def __init__(
        self, faces: NDArray[Any], starts: NDArray[Any], sizes: NDArray[Any], offsets: NDArray[Any]
    ) -> None: ...

def first_difference(first: NDArray[Any], second: NDArray[Any], count: int, items: list[int], share: float) -> int: ...

class RestrictJob(Job):
    def __init__(
        self,
        faces: NDArray[Any],
        starts: NDArray[Any],
        scores: NDArray[Any],
        marginals: NDArray[Any],
        kept: NDArray[Any],
    ) -> None: ...

class ReadJob(Job):
    def __init__(
        self,
        faces: NDArray[Any],
        starts: NDArray[Any],
        offsets: NDArray[Any],
        probabilities: NDArray[Any],
        items: NDArray[Any],
        structures: NDArray[Any],
        places: NDArray[Any],
        labels: NDArray[Any] | None,
    ) -> None: ...

class WeighJob(Job):
    def __init__(
        self,
        faces: NDArray[Any],
        starts: NDArray[Any],
        offsets: NDArray[Any],
        marginals: NDArray[Any],
        probabilities: NDArray[Any],
        transposed: bool,
    ) -> None: ...
