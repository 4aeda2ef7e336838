# Runs a function over the items of a batch, without the GIL, on as many threads as turn out to be useful.

from cpython.pythread cimport PyThread_type_lock

from sparsemap._ext.base.memory cimport Workspace


cdef struct Ticket:
    int length
    Py_ssize_t item


cdef class Job


# One thread's memory, kept between calls.
cdef class Worker:
    cdef Workspace space
    cdef Job job
    cdef int* homes  # Program.homes
    cdef size_t n_homes
    cdef double* saved  # what the items of this job have left for backward
    cdef size_t n_saved, saved_room

    cdef int* homes_for(self, size_t size) except NULL nogil
    cdef double* save(self, size_t size) except NULL nogil
    cdef int retire(self) except -1


cdef class Job:
    cdef Ticket* tickets
    cdef Py_ssize_t n_tickets, next_ticket
    cdef PyThread_type_lock lock
    cdef bint cancelled
    cdef object error  # the reason
    cdef bint shared  # helpers have been started, so tickets need the lock
    cdef int n_helpers  # still to be started
    cdef list helpers

    cdef int length_of(self, Py_ssize_t item) noexcept nogil
    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil
    cdef int collect(self, Worker worker) except -1  # after the worker's last item
    cdef int start_helpers(self) except -1
    cdef int dismiss_helpers(self) except -1
    cdef void fail(self, error) noexcept
    cdef Py_ssize_t draw_ticket(self) noexcept nogil
    cdef int drain(self, Worker worker) except -1 nogil
