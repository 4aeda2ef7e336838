"""Products with the Jacobian of entmax, which is symmetric and depends only on the probabilities."""

from libc.math cimport isnan

from sparsemap._ext.base.arrays cimport View, rows_of, write
from sparsemap._ext.mappings.elementary cimport exp_of, log_of
from sparsemap._ext.mappings.packed_rows cimport (
    PADDING,
    RUN,
    expected_gap,
    gather,
    get,
    list_some,
    n_runs,
    only_last,
    put,
    put_all,
    run_end,
    scatter,
    starting_at,
    width,
)
from sparsemap._ext.base.vectors cimport Doubles, Floats, Vector, splat_as, if_above, square_root, smaller, lane_sum, where_above
from sparsemap._ext.mappings.rowwise cimport RowJob, Strided, strided
from sparsemap._ext.mappings.thresholds cimport has_closed_form
from sparsemap._ext.base.vectors cimport fill, vectorised
from sparsemap._ext.base.memory cimport Workspace, doubles, ints


cdef struct Scratch:
    void* p  # on the support, like the next two
    void* vector
    void* product
    int* indices
    double* tallies  # two for each group


# One row's parameters.
cdef struct Row:
    double order, temperature
    const int* groups  # or NULL
    bint wants_alpha, wants_temperature
    double grad  # of whichever is wanted


cdef inline bint needs_logs(double order) noexcept nogil:
    return not (has_closed_form(order) or order == 0.25 or order == 0)


cdef inline Vector weight(Vector p, const Vector* log_p, double order) noexcept nogil:
    """p ** (1 - order) on the support. Not every order reads the logarithm."""
    if order == 1:
        return if_above(p, splat_as(&p, 0), splat_as(&p, 1))
    if order == 0.5:
        return square_root(p)
    if order == 0.25:
        return square_root(p) * square_root(square_root(p))
    if order == 0:
        return p
    # A weight this large is as good as infinite, and can still be summed.
    cdef Vector limit = splat_as(&p, 70 if Vector is Floats else 650)
    return if_above(p, splat_as(&p, 0), exp_of(smaller(log_p[0] * splat_as(&p, 1 - order), limit)))


cdef inline void multiply(
    const Vector* p, const Vector* vector, Py_ssize_t n, double order, Vector scale, Vector* out
) noexcept nogil:
    """For at least a vector of numbers. What the vector holds outside the support, NaN included, has no effect."""
    cdef Py_ssize_t run, i, size = n // width(p), tail = n - width(p)
    cdef Vector s, mean, zero = splat_as(p, 0), last = starting_at(vector, tail)[0]
    cdef Vector last_log = log_of(starting_at(p, tail)[0])
    cdef Vector last_weight = weight(starting_at(p, tail)[0], &last_log, order)
    cdef Vector weights = only_last(p, n % width(p), last_weight)
    cdef Vector weighted = if_above(weights, zero, weights * last)
    cdef double total = 0, weighted_total = 0
    for i in range(size if needs_logs(order) else 0):
        out[i] = log_of(p[i])  # apart from the exponentials, so that more iterations overlap
    for run in range(n_runs(size)):
        for i in range(run * RUN, run_end(run, size)):
            s = weight(p[i], out + i, order)
            weights += s
            weighted += if_above(p[i], zero, vector[i]) if order == 1 else if_above(s, zero, s * vector[i])
            if order != 1:
                out[i] = s
        total += lane_sum(weights)
        weighted_total += lane_sum(weighted)
        weights = weighted = zero
    mean = splat_as(p, weighted_total / total)
    for i in range(size):
        if order == 1:
            out[i] = if_above(p[i], zero, (vector[i] - mean) * scale)
        else:
            out[i] = if_above(out[i], zero, out[i] * (vector[i] - mean) * scale)
    starting_at(out, tail)[0] = if_above(last_weight, zero, last_weight * (last - mean) * scale)


cdef inline Vector alpha_term(Vector p, Vector product, double order) noexcept nogil:
    """The product times log(p) ** 2 times the slope of expm1(x) / x at x = order * log(p)."""
    cdef int k, degree = 8 if Vector is Floats else 15
    cdef double inverse_factorial = 1 / 3628800.0 if Vector is Floats else 1 / 355687428096000.0
    cdef Vector logarithm = log_of(p), one = splat_as(&p, 1), cutoff = splat_as(&p, -0.7)
    cdef Vector x = logarithm * splat_as(&p, order), series = splat_as(&p, (degree + 1) * inverse_factorial)
    for k in range(degree):
        inverse_factorial *= degree + 2 - k
        series = series * x + splat_as(&p, (degree - k) * inverse_factorial)
    series = where_above(x, cutoff, series, (exp_of(x) * (x - one) + one) / (x * x))
    return product * logarithm * logarithm * series


cdef inline double alpha_gradient(const Vector* p, const Vector* product, Py_ssize_t n, double order) noexcept nogil:
    cdef Py_ssize_t i, tail = n - width(p)
    cdef Vector last = only_last(p, n % width(p), starting_at(product, tail)[0])
    cdef Vector total = alpha_term(starting_at(p, tail)[0], last, order)
    for i in range(n // width(p)):
        total += alpha_term(p[i], product[i], order)
    return -lane_sum(total)


cdef inline void centre_on_least(const Vector* p, Vector* vector, Py_ssize_t n) noexcept nogil:
    """Beyond alpha 2 the least probability's weight can dwarf the rest, and its entry would cancel with the mean."""
    cdef Py_ssize_t i, least = 0
    cdef double origin, lowest = get(p, 0)
    for i in range(n):
        if get(p, i) < lowest:
            least, lowest = i, get(p, i)
    origin = get(vector, least)
    for i in range(n):
        put(vector, i, get(vector, i) - origin)


cdef inline void average_groups(
    Vector* values, const int* indices, Py_ssize_t count, const int* groups, double* tallies
) noexcept nogil:
    """Groups are numbered from 0 within the support. Each run of one group is summed before it is tallied."""
    cdef Py_ssize_t start, i = 0, n_groups = 0
    cdef int group
    cdef double total
    fill(tallies, 2 * count, 0)
    while i < count:
        start, group, total = i, groups[indices[i]], 0
        while i < count and groups[indices[i]] == group:
            total += get(values, i)
            i += 1
        tallies[group] += total
        tallies[count + group] += i - start
        n_groups = max(n_groups, group + 1)
    for group in range(n_groups):
        tallies[group] /= tallies[count + group]
    for i in range(count):
        put(values, i, tallies[groups[indices[i]]])


cdef vectorised multiply_row(
    const Vector* p, const Vector* vector, Py_ssize_t n, Row* row, const Scratch* scratch, Vector* out
) noexcept nogil:
    cdef double order = row.order
    cdef Vector scale = splat_as(p, 1 / row.temperature)
    cdef bint cheap = not (needs_logs(order) or row.wants_alpha)
    cdef bint must_list = order > 1 or row.groups != NULL or n < width(p)
    cdef Py_ssize_t size = n, count = -1
    cdef Vector* product = out
    if must_list or not cheap or n > 8 * PADDING:
        count = list_some(p, n, <const Vector*>NULL, 0, 1 if must_list else 1 / 32.0 if cheap else 0.4, scratch.indices)
    if count == 0 or isnan(get(p, 0)):
        put_all(out, n, get(p, 0))
        row.grad = get(p, 0)
        return
    if count > 0:
        gather(p, scratch.indices, count, 0, <Vector*>scratch.p)
        gather(vector, scratch.indices, count, 0, <Vector*>scratch.vector)
        p, vector, product = <Vector*>scratch.p, <Vector*>scratch.vector, <Vector*>scratch.product
        size = max(count, width(p))
    if order > 1:
        centre_on_least(p, <Vector*>scratch.vector, count)
    if order == 1:  # a constant order gives each common case a loop of its own
        multiply(p, vector, size, 1, scale, product)
    elif order == 0.5:
        multiply(p, vector, size, 0.5, scale, product)
    else:
        multiply(p, vector, size, order, scale, product)
    if row.wants_alpha:
        row.grad = alpha_gradient(p, product, size, order)
    elif row.wants_temperature:
        row.grad = -expected_gap(product, p, size, 0)
    if row.groups:
        average_groups(product, scratch.indices, count, row.groups, scratch.tallies)
    if count > 0:
        scatter(product, scratch.indices, count, out, n)


cdef class EntmaxBackwardJob(RowJob):
    """The parameter is alpha, or if `tempered` the temperature of sparsemax: a number, or else one for each row."""

    cdef Strided vector, parameters, groups
    cdef View parameter_grads
    cdef double parameter
    cdef bint tempered

    def __init__(self, p, vector, out, bint tempered, double parameter, parameters, groups, parameter_grads=None):
        cdef bint cheap = tempered or (parameters is None and has_closed_form(parameter - 1))
        RowJob.__init__(self, p, None, out, 3 if cheap else 10)
        self.vector, self.groups = strided(vector, self.shape), strided(groups, self.shape)
        self.tempered, self.parameter, self.parameters = tempered, parameter, strided(parameters, self.shape)
        self.parameter_grads = rows_of(parameter_grads, self.n_rows)

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef Scratch scratch = Scratch(
            self.new_row(space), self.new_row(space), self.new_row(space), ints(&space.item, self.n),
            doubles(&space.item, 2 * self.n if self.groups.data else 0),
        )
        cdef void* spare_p = self.new_row(space)
        cdef void* spare_vector = self.new_row(space)
        cdef int* spare_groups = ints(&space.item, self.n)
        cdef const void* p
        cdef const void* vector
        cdef bint wanted = self.parameter_grads.data != NULL
        cdef Row row = Row(1, 1, NULL, wanted and not self.tempered, wanted and self.tempered, 0)
        cdef Py_ssize_t index
        for index in range(first, end):
            p, vector = self.source.contiguous(index, spare_p), self.vector.contiguous(index, spare_vector)
            if self.tempered:
                row.temperature = self.parameters.first_or(index, self.parameter)
            else:
                row.order = self.parameters.first_or(index, self.parameter) - 1
            if self.groups.data:
                row.groups = <const int*>self.groups.contiguous(index, spare_groups)
            if self.single:
                multiply_row(<Floats*>p, <Floats*>vector, self.n, &row, &scratch, <Floats*>self.out.at(index, 0))
            else:
                multiply_row(<Doubles*>p, <Doubles*>vector, self.n, &row, &scratch, <Doubles*>self.out.at(index, 0))
            if wanted:
                write(self.parameter_grads.numbers(index), 0, row.grad)
        return 0
