"""Threads over a batch.

The caller's thread starts alone, longest item first. It wakes helpers only once it has worked for about
as long as waking them takes, so small batches never pay for threads. Helpers are woken and waited for through
bare locks, since an executor's futures would take a tenth of an easy batch's time.
"""

import os

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_start_new_thread,
)
from cpython.ref cimport Py_INCREF
from libc.stdlib cimport free, qsort, realloc
from libc.string cimport memset

from sparsemap._ext.base cimport tuning
from sparsemap._ext.base.memory cimport arena_size, close_arena, open_arena, reset_arena

cdef extern from "pythread.h":
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds, int interruptible) nogil

cdef size_t KEPT_BYTES = 1 << 27  # a worker with more than this is not kept for the next call

cdef list idle_workers = [], idle_helpers = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=idle_helpers.clear)  # the child has none of their threads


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
    space.budget = tuning.BETWEEN_CHECKPOINTS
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
        open_arena(&self.space.kept, 1 << 10)
        self.space.checkpoint, self.space.worker = checkpoint, <void*>self

    def __dealloc__(self):
        close_arena(&self.space.item)
        close_arena(&self.space.temp)
        close_arena(&self.space.kept)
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

    cdef int retire(self) except -1:
        """Hand over what this job's items have left, and wait for another job."""
        self.job.collect(self)
        self.job = None
        cdef size_t size = arena_size(&self.space.item) + arena_size(&self.space.temp) + arena_size(&self.space.kept)
        if size + 8 * self.saved_room <= KEPT_BYTES:
            idle_workers.append(self)
        return 0


cdef Worker worker_for(Job job, double budget):
    cdef Worker worker = idle_workers.pop() if idle_workers else Worker()
    worker.job, worker.space.budget, worker.n_saved = job, budget, 0
    return worker


cdef class Helper:
    """A thread that lives as long as the process, and needs the GIL only for checkpoints and errors."""

    cdef Worker worker
    cdef PyThread_type_lock wanted, finished  # each is released to say so

    def __init__(self):
        self.wanted, self.finished = PyThread_allocate_lock(), PyThread_allocate_lock()
        PyThread_acquire_lock(self.wanted, WAIT_LOCK)
        PyThread_acquire_lock(self.finished, WAIT_LOCK)
        Py_INCREF(self)
        if <long>PyThread_start_new_thread(serve, <void*>self) == -1:
            raise RuntimeError("could not start a thread; set_num_threads(1) does without")

    cdef int help_out(self) except -1 nogil:
        while True:
            PyThread_acquire_lock(self.wanted, WAIT_LOCK)
            self.worker.job.drain(self.worker)
            PyThread_release_lock(self.finished)

    cdef bint has_stopped(self) noexcept nogil:
        if PyThread_acquire_lock(self.wanted, NOWAIT_LOCK):  # it never woke
            return True
        return PyThread_acquire_lock_timed(self.finished, 20000, 0) == 1

    cdef int wait(self) except -1:
        cdef bint stopped = False
        while not stopped:
            try:
                PyErr_CheckSignals()
            except BaseException as error:
                self.worker.job.fail(error)
            with nogil:
                stopped = self.has_stopped()
        return 0


cdef void serve(void* helper) noexcept with gil:
    cdef Helper self = <Helper>helper
    while True:
        try:
            with nogil:
                self.help_out()
        except BaseException as error:
            self.worker.job.fail(error)
        PyThread_release_lock(self.finished)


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
        cdef Helper helper
        self.n_helpers, self.shared = 0, self.shared or count > 0
        for _ in range(count):
            helper = idle_helpers.pop() if idle_helpers else Helper()
            helper.worker = worker_for(self, tuning.BETWEEN_CHECKPOINTS)
            self.helpers.append(helper)
            PyThread_release_lock(helper.wanted)
        return 0

    cdef int dismiss_helpers(self) except -1:
        """Every one goes back to the idle, whatever has failed."""
        cdef Helper helper
        cdef list workers = []
        for helper in self.helpers:
            helper.wait()
            workers.append(helper.worker)
            helper.worker = None
            idle_helpers.append(helper)
        if not self.cancelled:
            for worker in workers:
                (<Worker>worker).retire()
        return 0

    cdef void fail(self, error) noexcept:
        """Only the first error is kept: the other threads end with Cancelled."""
        if not self.cancelled:
            self.cancelled, self.error = True, error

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

    def run(self, items, int threads):
        """Process the items: a count, or their indices."""
        cdef Py_ssize_t i
        cdef bint listed = not isinstance(items, int)
        self.n_tickets = len(items) if listed else items
        self.tickets = <Ticket*>resized(self.tickets, self.n_tickets * sizeof(Ticket))
        self.n_helpers, self.helpers = min(threads, self.n_tickets) - 1, []
        for i in range(self.n_tickets):
            self.tickets[i].item = items[i] if listed else i
            self.tickets[i].length = self.length_of(self.tickets[i].item) if self.n_helpers else 0
        if self.n_helpers > 0:
            qsort(self.tickets, self.n_tickets, sizeof(Ticket), longest_first)
        cdef double budget = tuning.BEFORE_HELPERS if self.n_helpers > 0 else tuning.BETWEEN_CHECKPOINTS
        cdef Worker worker = worker_for(self, budget)
        try:
            with nogil:
                self.drain(worker)
        except BaseException as error:
            self.fail(error)
        self.dismiss_helpers()
        if self.cancelled:
            try:
                raise self.error
            finally:
                self.error = None  # its traceback holds the frames that hold this job
        worker.retire()
