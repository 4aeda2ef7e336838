from sparsemap._ext.jobs import Job

class RowJob(Job):
    def run_rows(self, threads: int) -> None: ...
