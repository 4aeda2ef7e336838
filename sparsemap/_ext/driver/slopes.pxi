"""Reads and corrects the slopes in saved faces, which are the value's derivatives with respect to the parameters."""


cdef class SlopesJob(Job):
    """Writes a float64 row of slopes for each item."""

    cdef View faces, report, slopes

    def __init__(self, count, faces, report, slopes):
        self.faces, self.report, self.slopes = view_of(faces), rows_of(report, count), rows_of(slopes, count)

    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil:
        cdef Py_ssize_t start = <Py_ssize_t>(<double*>self.report.at(item, 0))[0]
        cdef const Dependence* each
        cdef Face face
        self.slopes.zero(item)
        if start >= 0:
            unpack(&face, &worker.space.item, <double*>self.faces.data + start)
            for each in face.dependences[:face.n_dependences]:
                if each.parameter >= 0:
                    (<double*>self.slopes.at(item, 0))[each.parameter] += each.slope
        return spend(&worker.space, 5.0 * self.slopes.length)


cdef class RefitJob(Job):
    """For one item that was solved with other scores, whose multipliers are roughly the true ones over `scale`.

    It corrects them in place, so that they balance `gradient`, the true objective's over `scale`, along the face,
    and adds each parameter's `rest`. The face also gets the true temperature.
    """

    cdef View packed, scores, extra, rest
    cdef double temperature, scale

    def __init__(self, packed, tuple gradient, double temperature, double scale, rest):
        self.packed, self.rest, self.temperature, self.scale = view_of(packed), view_of(rest), temperature, scale
        self.scores, self.extra = rows_of(gradient[0], 1), rows_of(gradient[1], 1)

    cdef double rest_of(self, int parameter) noexcept nogil:
        return (<double*>self.rest.data)[parameter] if parameter >= 0 else 0

    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil:
        cdef Halves source = halves_of(self.scores.numbers(0), self.extra.numbers(0), self.scores.length)
        cdef Face face
        cdef Dependence* each
        cdef double slope
        cdef int k
        unpack(&face, &worker.space.item, <double*>self.packed.data)
        set_packed_temperature(<double*>self.packed.data, self.temperature)
        if face.n_dependences == 0:
            return 0
        cdef double* x = face_vector(&face, &worker.space.item)
        cdef double* fitted = doubles(&worker.space.item, face.n_dependences)
        cdef double* settled = doubles(&worker.space.item, face.n_dependences)
        for k in range(face.n_dependences):
            fitted[k], settled[k] = 0, face.dependences[k].slope if face.dependences[k].row >= 0 else 0
        drop_redundancies(&face, settled)
        read_on_face(&face, &source, x)
        multiply_with_parameters(&face, &worker.space, x, fitted)
        for k in range(face.n_dependences):
            each = face.dependences + k
            if each.is_bound:
                slope = self.scale * (fitted[k] + (each.slope - settled[k]))
                slope += self.rest_of(each.parameter) + self.rest_of(each.opposite)
                if each.opposite >= 0 and (slope < 0) != (each.slope < 0):
                    each.parameter, each.opposite = each.opposite, each.parameter
                each.slope = slope
        return 0
