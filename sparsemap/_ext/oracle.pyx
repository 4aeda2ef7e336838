"""The base class of MAP oracles. Its contract is in oracle.pxd."""


cdef class Oracle:
    cdef void measure(self, Shape* shape) noexcept nogil:
        if self.valued:
            shape.scratch = shape.rows * shape.cols * sizeof(double)
        else:
            shape.width = shape.rows * shape.cols

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        with gil:
            raise NotImplementedError(f"{type(self).__name__} has no MAP oracle")
