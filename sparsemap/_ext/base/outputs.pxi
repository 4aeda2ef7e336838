"""Memory for output arrays.

The C allocator hands large blocks back to the system, and touching fresh pages takes longer than solving an
easy batch. So the last few blocks that were freed are kept for the next call.
"""


cdef enum:
    N_KEPT = 4
    LARGEST_KEPT = 1 << 24

cdef void* kept[N_KEPT]
cdef size_t[N_KEPT] kept_sizes
cdef int oldest = 0


cdef class Memory:
    """Uninitialised bytes, for ``numpy.frombuffer``."""

    cdef void* data
    cdef size_t size, capacity

    def __cinit__(self, size_t size):
        cdef int i
        self.size = self.capacity = size
        for i in range(N_KEPT):
            if size <= kept_sizes[i] < 2 * size:
                self.data, self.capacity, kept[i], kept_sizes[i] = kept[i], kept_sizes[i], NULL, 0
                return
        self.data = PyMem_Malloc(size)
        if self.data == NULL:
            raise MemoryError(f"could not allocate {size} bytes for the result")

    def __dealloc__(self):
        global oldest
        cdef int i
        if self.data == NULL or self.capacity > LARGEST_KEPT:
            PyMem_Free(self.data)
            return
        for i in range(N_KEPT):
            if kept[i] == NULL:
                oldest = i
        PyMem_Free(kept[oldest])
        kept[oldest], kept_sizes[oldest], oldest = self.data, self.capacity, (oldest + 1) % N_KEPT

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.size, 0, flags)
