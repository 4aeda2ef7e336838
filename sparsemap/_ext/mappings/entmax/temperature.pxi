# Sparsemax of the scores divided by a temperature. Sparsegen-lin and sparsehourglass reduce to it (Laha et al. 2018).


cdef vectorised temper(Vector* scores, Py_ssize_t n, double temperature) noexcept nogil:
    """The top is subtracted before the division, so that the gaps between scores keep their digits."""
    cdef Py_ssize_t i, n_vectors = pad_vector(scores, n, -INFINITY)
    cdef Vector scale = splat_as(scores, 1 / temperature), top = splat_as(scores, top_of(scores, n_vectors))
    for i in range(n_vectors):
        scores[i] = where_above(scores[i], splat_as(scores, -INFINITY), (scores[i] - top) * scale, scores[i])


cdef class TemperedJob(EntmaxJob):
    cdef Strided temperatures
    cdef double temperature

    def __init__(self, scores, mask, out, double temperature, temperatures):
        EntmaxJob.__init__(self, scores, mask, out, 2, None)
        self.temperature, self.temperatures = temperature, strided(temperatures, self.shape)

    cdef const void* scores_of(self, Py_ssize_t row, void* spare) noexcept nogil:
        self.copy_visible(self.source, row, spare)
        if self.single:
            temper(<Floats*>spare, self.n, self.temperatures.first_or(row, self.temperature))
        else:
            temper(<Doubles*>spare, self.n, self.temperatures.first_or(row, self.temperature))
        return spare
