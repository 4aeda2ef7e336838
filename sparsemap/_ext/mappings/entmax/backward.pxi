# The gradients of entmax, which depend only on the probabilities.
#
# With weights s = p ** (1 - order) on the support and 0 elsewhere, the Jacobian is diag(s) - s s' / sum(s)
# (Peters, Niculae and Martins 2019). So the incoming gradient loses its weighted mean, and is then multiplied by s.
# The derivative in alpha is that of Correia et al. (2019), in a form that does not cancel near alpha 1. Fusedmax and
# oscarmax use the Jacobian of sparsemax, and then average within their groups (Niculae and Blondel 2017).


cdef struct JacobianScratch:
    void* p  # on the support, like the next two
    void* grad
    void* product
    int* indices
    double* tallies  # two for each group


# One row's parameters, and the gradient of the one that is wanted.
cdef struct Parameters:
    double order, temperature
    const int* groups  # or NULL
    bint wants_alpha, wants_temperature
    double parameter_grad


cdef inline bint needs_logs(double order) noexcept nogil:
    return not (has_closed_form(order) or order == 0.25 or order == 0)


cdef inline Vector jacobian_weight(Vector p, const Vector* log_p, double order) noexcept nogil:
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


cdef inline void multiply_jacobian(
    const Vector* p, const Vector* grad, Py_ssize_t n, double order, Vector scale, Vector* out
) noexcept nogil:
    """There is at least a vector of numbers. What `grad` holds outside the support, NaN included, has no effect."""
    cdef Py_ssize_t i, size = n // width(p), tail = n - width(p)
    cdef Vector mean, zero = splat_as(p, 0), last = starting_at(grad, tail)[0]
    cdef Vector last_log = log_of(starting_at(p, tail)[0])
    cdef Vector last_weight = jacobian_weight(starting_at(p, tail)[0], &last_log, order)
    cdef Vector s = only_last(n % width(p), last_weight)
    cdef Sum weights = empty_sum(), weighted = empty_sum()
    accumulate(&weights, 0, s)
    accumulate(&weighted, 0, if_above(s, zero, s * last))
    if needs_logs(order):  # In a loop apart from the exponentials, more iterations overlap.
        for i in range(size):
            out[i] = log_of(p[i])
    for i in range(size):
        out[i] = s = jacobian_weight(p[i], out + i, order)
        accumulate(&weights, i, s)
        accumulate(&weighted, i, if_above(s, zero, s * grad[i]))
    mean = splat_as(p, total_of(p, weighted) / total_of(p, weights))
    for i in range(size):
        out[i] = if_above(out[i], zero, out[i] * (grad[i] - mean) * scale)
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
    cdef Vector last = only_last(n % width(p), starting_at(product, tail)[0])
    cdef Vector total = alpha_term(starting_at(p, tail)[0], last, order)
    for i in range(n // width(p)):
        total += alpha_term(p[i], product[i], order)
    return -lane_sum(total)


cdef inline void centre_on_least(const Vector* p, Vector* grad, Py_ssize_t n) noexcept nogil:
    """Beyond alpha 2 the least probability's weight can dwarf the rest, and its entry would cancel with the mean."""
    cdef Py_ssize_t i, least = 0
    cdef double origin, lowest = get(p, 0)
    for i in range(n):
        if get(p, i) < lowest:
            least, lowest = i, get(p, i)
    origin = get(grad, least)
    for i in range(n):
        put(grad, i, get(grad, i) - origin)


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


cdef inline Py_ssize_t select_support(
    const Vector* p, Py_ssize_t n, const Parameters* row, int* indices
) noexcept nogil:
    """Select the support if that is needed or saves time. Returns its size, or WHOLE_ROW."""
    cdef double share
    if row.order > 1 or row.groups or n < width(p):
        share = 1
    elif needs_logs(row.order) or row.wants_alpha:
        share = tuning.JACOBIAN_COSTLY_SHARE
    elif n > tuning.JACOBIAN_SHORT_ROW:
        share = tuning.JACOBIAN_CHEAP_SHARE
    else:
        return WHOLE_ROW
    return select_if_few(p, n, <const Vector*>NULL, 0, share, indices)


cdef vectorised entmax_gradients(
    const Vector* p, const Vector* grad, Py_ssize_t n, Parameters* row, const JacobianScratch* scratch, Vector* out
) noexcept nogil:
    cdef double order = row.order
    cdef Py_ssize_t size = n, count = select_support(p, n, row, scratch.indices)
    cdef Vector* product = out
    if count == 0 or isnan(get(p, 0)):
        put_all(out, n, get(p, 0))
        row.parameter_grad = get(p, 0)
        return
    if count != WHOLE_ROW:
        gather(p, scratch.indices, count, 0, <Vector*>scratch.p)
        gather(grad, scratch.indices, count, 0, <Vector*>scratch.grad)
        p, grad, product = <Vector*>scratch.p, <Vector*>scratch.grad, <Vector*>scratch.product
        size = max(count, width(p))
    if order > 1:
        centre_on_least(p, <Vector*>scratch.grad, count)
    multiply_jacobian(p, grad, size, order, splat_as(p, 1 / row.temperature), product)
    if row.wants_alpha:
        row.parameter_grad = alpha_gradient(p, product, size, order)
    elif row.wants_temperature:
        row.parameter_grad = -expected_gap(product, p, size, 0)
    if row.groups:
        average_groups(product, scratch.indices, count, row.groups, scratch.tallies)
    if count != WHOLE_ROW:
        scatter(product, scratch.indices, count, out, n)


cdef class EntmaxBackwardJob(RowJob):
    """The parameter is alpha, or if `tempered` the temperature of sparsemax: a number, or else one for each row."""

    cdef Strided grad, parameters, groups
    cdef View parameter_grads
    cdef double parameter
    cdef bint tempered

    def __init__(self, p, grad, out, bint tempered, double parameter, parameters, groups, parameter_grads=None):
        cdef bint cheap = tempered or (parameters is None and has_closed_form(parameter - 1))
        RowJob.__init__(self, p, None, out, 3 if cheap else 10)
        self.grad, self.groups = strided(grad, self.shape), strided(groups, self.shape)
        self.tempered, self.parameter, self.parameters = tempered, parameter, strided(parameters, self.shape)
        self.parameter_grads = rows_of(parameter_grads, self.n_rows)

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef JacobianScratch scratch = JacobianScratch(
            self.new_row(space), self.new_row(space), self.new_row(space), ints(&space.item, self.n),
            doubles(&space.item, 2 * self.n if self.groups.data else 0),
        )
        cdef void* spare_p = self.new_row(space)
        cdef void* spare_grad = self.new_row(space)
        cdef int* spare_groups = ints(&space.item, self.n)
        cdef const void* p
        cdef const void* grad
        cdef bint wanted = self.parameter_grads.data != NULL
        cdef Parameters row = Parameters(1, 1, NULL, wanted and not self.tempered, wanted and self.tempered, 0)
        cdef Py_ssize_t index
        for index in range(first, end):
            p, grad = self.source.contiguous(index, spare_p), self.grad.contiguous(index, spare_grad)
            if self.tempered:
                row.temperature = self.parameters.first_or(index, self.parameter)
            else:
                row.order = self.parameters.first_or(index, self.parameter) - 1
            if self.groups.data:
                row.groups = <const int*>self.groups.contiguous(index, spare_groups)
            if self.single:
                entmax_gradients(<Floats*>p, <Floats*>grad, self.n, &row, &scratch, <Floats*>self.out.at(index, 0))
            else:
                entmax_gradients(<Doubles*>p, <Doubles*>grad, self.n, &row, &scratch, <Doubles*>self.out.at(index, 0))
            if wanted:
                write(self.parameter_grads.numbers(index), 0, row.parameter_grad)
        return 0
