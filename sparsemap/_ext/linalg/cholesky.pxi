"""Triangular solves and row deletion for the active set's Cholesky factor."""


cdef vectorised forward_substitute(const Triangle* factor, double* x) noexcept nogil:
    cdef Py_ssize_t i, j = 0, n = factor.size
    cdef const double* a
    cdef const double* b
    cdef const double* c
    cdef const double* d
    cdef double xa, xb, xc, xd
    while j + 4 <= n:
        a, b, c, d = column(factor, j), column(factor, j + 1), column(factor, j + 2), column(factor, j + 3)
        xa = x[j] * a[j]
        xb = (x[j + 1] - xa * a[j + 1]) * b[j + 1]
        xc = (x[j + 2] - xa * a[j + 2] - xb * b[j + 2]) * c[j + 2]
        xd = (x[j + 3] - xa * a[j + 3] - xb * b[j + 3] - xc * c[j + 3]) * d[j + 3]
        x[j], x[j + 1], x[j + 2], x[j + 3] = xa, xb, xc, xd
        j += 4
        for i in range(j, n):
            x[i] = x[i] - xa * a[i] - xb * b[i] - xc * c[i] - xd * d[i]
    while j < n:
        a = column(factor, j)
        x[j] *= a[j]
        for i in range(j + 1, n):
            x[i] -= x[j] * a[i]
        j += 1


cdef inline void take_multiple(double* x, double amount, const double* source) noexcept nogil:
    store(x, plus_product(load(x), splat(-amount), load(source)))
    store(x + 4, plus_product(load(x + 4), splat(-amount), load(source + 4)))


cdef vectorised forward_substitute_several(const Triangle* factor, double* x) noexcept nogil:
    cdef Py_ssize_t i, j, k, lane, n = factor.size
    cdef const double* columns[4]
    cdef Lanes[8] known
    cdef Lanes entry, low, high
    for j in range(0, n, 4):
        for k in range(j, min(j + 4, n)):
            columns[k - j] = column(factor, k)
            for lane in range(SEVERAL):
                x[SEVERAL * k + lane] *= columns[k - j][k]
            for i in range(k + 1, min(j + 4, n)):
                take_multiple(x + SEVERAL * i, columns[k - j][i], x + SEVERAL * k)
        if j + 4 >= n:
            break
        for k in range(8):
            known[k] = minus(splat(0), load(x + SEVERAL * j + 4 * k))
        for i in range(j + 4, n):
            low, high = load(x + SEVERAL * i), load(x + SEVERAL * i + 4)
            for k in range(4):
                entry = splat(columns[k][i])
                low, high = plus_product(low, entry, known[2 * k]), plus_product(high, entry, known[2 * k + 1])
            store(x + SEVERAL * i, low)
            store(x + SEVERAL * i + 4, high)


cdef vectorised back_substitute(const Triangle* factor, double* x) noexcept nogil:
    cdef Py_ssize_t i, n = factor.size, j = n
    cdef const double* a
    cdef const double* b
    cdef const double* c
    cdef const double* d
    cdef double xa, xb, xc, xd
    cdef Lanes known, sum_a, sum_b, sum_c, sum_d
    while j >= 4:
        j -= 4
        a, b, c, d = column(factor, j), column(factor, j + 1), column(factor, j + 2), column(factor, j + 3)
        sum_a = sum_b = sum_c = sum_d = splat(0)
        # From the bottom up, so that the entries just stored are needed last.
        for i in range(n - 4, j, -4):
            known = load(x + i)
            sum_a = plus_product(sum_a, load(a + i), known)
            sum_b = plus_product(sum_b, load(b + i), known)
            sum_c = plus_product(sum_c, load(c + i), known)
            sum_d = plus_product(sum_d, load(d + i), known)
        xd = (x[j + 3] - lane_sum(sum_d)) * d[j + 3]
        xc = (x[j + 2] - lane_sum(sum_c) - xd * c[j + 3]) * c[j + 2]
        xb = (x[j + 1] - lane_sum(sum_b) - xd * b[j + 3] - xc * b[j + 2]) * b[j + 1]
        xa = (x[j] - lane_sum(sum_a) - xd * a[j + 3] - xc * a[j + 2] - xb * a[j + 1]) * a[j]
        x[j], x[j + 1], x[j + 2], x[j + 3] = xa, xb, xc, xd
    while j > 0:
        j -= 1
        a = column(factor, j)
        sum_a = splat(0)
        i = n
        while i - 4 > j:
            i -= 4
            sum_a = plus_product(sum_a, load(a + i), load(x + i))
        xa = x[j] - lane_sum(sum_a)
        while i - 1 > j:
            i -= 1
            xa -= a[i] * x[i]
        x[j] = xa * a[j]


cdef vectorised rotate_out(Triangle* factor, int j, double* first, double* second) noexcept nogil:
    cdef Py_ssize_t i, k, n = factor.size
    cdef double* carried
    cdef double* kept
    cdef double diagonal, inverse, cosine, sine, left, right
    for k in range(j):
        kept = column(factor, k)
        memmove(kept + j, kept + j + 1, (n - j - 1) * sizeof(double))
    # Each Givens rotation finishes one column, a row higher, and leaves the remainder in the next.
    for k in range(j + 1, n):
        carried, kept = column(factor, k - 1), column(factor, k)
        diagonal = 1 / kept[k]
        inverse = 1 / sqrt(diagonal * diagonal + carried[k] * carried[k])
        cosine, sine = diagonal * inverse, carried[k] * inverse
        carried[k - 1] = inverse
        for i in range(k + 1, n):
            left, right = carried[i], kept[i]
            carried[i - 1] = cosine * right + sine * left
            kept[i] = cosine * left - sine * right
        first[k - 1], first[k] = cosine * first[k] + sine * first[k - 1], cosine * first[k - 1] - sine * first[k]
        second[k - 1], second[k] = cosine * second[k] + sine * second[k - 1], cosine * second[k - 1] - sine * second[k]
    factor.size -= 1


cdef void solve_lower(const Triangle* factor, double* x) noexcept nogil:
    forward_substitute(factor, x)


cdef void solve_lower_several(const Triangle* factor, double* x) noexcept nogil:
    forward_substitute_several(factor, x)


cdef void solve_upper(const Triangle* factor, double* x) noexcept nogil:
    back_substitute(factor, x)


cdef void remove_row(Triangle* factor, int j, double* first, double* second) noexcept nogil:
    rotate_out(factor, j, first, second)
