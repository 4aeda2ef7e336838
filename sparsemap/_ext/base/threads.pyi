from collections.abc import Sequence

class Job:
    def run(self, items: int | Sequence[int], threads: int) -> None: ...
