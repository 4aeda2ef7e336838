"""Threads over a batch.

The caller's thread starts alone, longest item first. It wakes helpers only once it has worked for about
as long as waking them takes, so small batches never pay for threads.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)
from libc.stdlib cimport free, qsort, realloc
from libc.string cimport memset

from sparsemap._ext.workspace cimport arena_size, close_arena, open_arena, reset_arena

cdef double BEFORE_HELPERS = 2e5  # operations
cdef double BETWEEN_CHECKPOINTS = 1e8
cdef size_t KEPT_BYTES = 1 << 27  # a worker with more than this is not kept for the next call

cdef list idle_workers = []


class Cancelled(Exception):
    """Ends a thread's work once another thread has failed."""


cdef void* resized(void* data, size_t size) except NULL nogil:
    data = realloc(data, size or 1)
    if data == NULL:
        with gil:
            raise MemoryError(f"the solver could not allocate {size} bytes")
    return data


cdef int checkpoint(Workspace* space) except -1 with gil:
    cdef Job job = (<Worker>space.worker).job
    space.budget = BETWEEN_CHECKPOINTS
    PyErr_CheckSignals()
    if job.cancelled:
        raise Cancelled
    return job.start_helpers()


cdef int longest_first(const void* a, const void* b) noexcept nogil:
    return (<const Ticket*>b).length - (<const Ticket*>a).length


cdef class Worker:
    def __cinit__(self):
        open_arena(&self.space.item, 1 << 18)
        open_arena(&self.space.temp, 1 << 16)
        self.space.checkpoint, self.space.worker = checkpoint, <void*>self

    def __dealloc__(self):
        close_arena(&self.space.item)
        close_arena(&self.space.temp)
        free(self.homes)
        free(self.saved)

    cdef int* homes_for(self, size_t size) except NULL nogil:
        if size >= self.n_homes:
            self.homes, self.n_homes = <int*>resized(self.homes, (size + 1) * sizeof(int)), size + 1
            memset(self.homes, -1, self.n_homes * sizeof(int))
        return self.homes

    cdef double* save(self, size_t size) except NULL nogil:
        self.n_saved += size
        if self.n_saved > self.saved_room:
            self.saved_room = self.n_saved + self.n_saved // 2
            self.saved = <double*>resized(self.saved, self.saved_room * sizeof(double))
        return self.saved + self.n_saved - size


cdef class Job:
    def __cinit__(self):
        self.lock = PyThread_allocate_lock()

    def __dealloc__(self):
        PyThread_free_lock(self.lock)
        free(self.tickets)

    cdef int length_of(self, Py_ssize_t item) noexcept nogil:
        return 1

    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil:
        return 0

    cdef int collect(self, Worker worker) except -1:
        return 0

    cdef int start_helpers(self) except -1:
        cdef int count = min(self.n_helpers, self.n_tickets - self.next_ticket)
        if count > 0:
            self.n_helpers, self.shared = 0, True
            self.helpers = [self.pool().submit(self.work, BETWEEN_CHECKPOINTS) for _ in range(count)]
        return 0

    cdef Py_ssize_t draw_ticket(self) noexcept nogil:
        if self.shared:
            PyThread_acquire_lock(self.lock, WAIT_LOCK)
        cdef Py_ssize_t ticket = self.next_ticket
        self.next_ticket += 1
        if self.shared:
            PyThread_release_lock(self.lock)
        return ticket

    cdef int drain(self, Worker worker) except -1 nogil:
        cdef Py_ssize_t ticket
        while not self.cancelled:
            ticket = self.draw_ticket()
            if ticket >= self.n_tickets:
                break
            reset_arena(&worker.space.item)
            reset_arena(&worker.space.temp)
            self.process(worker, self.tickets[ticket].item)
        return 0

    cpdef work(self, double budget):
        cdef Worker worker = idle_workers.pop() if idle_workers else Worker()
        worker.job, worker.space.budget, worker.n_saved = self, budget, 0
        try:
            with nogil:
                self.drain(worker)
        except Cancelled:
            return  # the thread that failed first reports why
        except BaseException:
            self.cancelled = True
            raise
        self.collect(worker)
        worker.job = None
        if arena_size(&worker.space.item) + arena_size(&worker.space.temp) + 8 * worker.saved_room <= KEPT_BYTES:
            idle_workers.append(worker)

    def run(self, items, int threads, pool):
        """Process the items: a count, or their indices. `pool` returns an executor for the other threads."""
        cdef Py_ssize_t i
        cdef bint listed = not isinstance(items, int)
        self.n_tickets = len(items) if listed else items
        self.tickets = <Ticket*>resized(self.tickets, self.n_tickets * sizeof(Ticket))
        self.pool, self.n_helpers, self.helpers = pool, min(threads, self.n_tickets) - 1, []
        for i in range(self.n_tickets):
            self.tickets[i].item = items[i] if listed else i
            self.tickets[i].length = self.length_of(self.tickets[i].item) if self.n_helpers else 0
        if self.n_helpers > 0:
            qsort(self.tickets, self.n_tickets, sizeof(Ticket), longest_first)
        try:
            self.work(BEFORE_HELPERS if self.n_helpers > 0 else BETWEEN_CHECKPOINTS)
            for helper in self.helpers:
                if not helper.cancel():
                    helper.result()
        finally:
            self.cancelled, self.helpers = True, []
