"""Small conversions of per-item settings, for which NumPy's overhead would outweigh a short solve."""


def first_invalid_count(numbers, double most):
    """The flat index of the first of these float64 that is not a whole number from 0 to `most`, or -1."""
    cdef View view = rows_of(numbers, 1)
    cdef const double* values = <double*>view.data
    cdef Py_ssize_t i
    for i in range(view.length):
        if not (0 <= values[i] <= most and values[i] == floor(values[i])):
            return i
    return -1


def mask_lengths(lengths, mask):
    """Fill each row of the mask with its length in ones, and then zeros."""
    cdef View counts = rows_of(lengths, 1), rows = rows_of(mask, counts.length)
    cdef Py_ssize_t i
    for i in range(counts.length):
        rows.zero(i)
        memset(rows.at(i, 0), 1, <size_t>(<double*>counts.data)[i])


def encode_choices(choices, labels, double no_choice, double missing, char unknown, codes):
    """For each row's float64 choice, mark `codes` where the row has that label.

    `no_choice` is NaN if rows cannot stay empty. A row whose choice is `missing` gets the code `unknown` throughout.
    One whose choice is none of those, nor a label, is all INVALID.
    """
    cdef Py_ssize_t i, n_rows = len(labels)
    cdef View values = rows_of(choices, 1), names = rows_of(labels, n_rows), rows = rows_of(codes, values.length)
    cdef const int* line
    cdef double choice
    cdef int[3] guesses
    cdef int guess, column, otherwise
    if rows.length == 0:
        return
    for i in range(values.length):
        choice, line, column = (<double*>values.data)[i], <int*>names.at(i % n_rows, 0), -1
        if 0 <= choice <= rows.length:
            # A label is its column, or one more, except on the diagonal.
            guesses = [<int>choice - 1, <int>choice, i % n_rows]
            for guess in guesses[:3]:
                if 0 <= guess < rows.length and line[guess] == choice:
                    column = guess
        otherwise = unknown if choice == missing else INVALID
        memset(rows.at(i, 0), 0 if column >= 0 or choice == no_choice else otherwise, rows.length)
        if column >= 0:
            rows.at(i, 0)[column] = CHOSEN if no_choice == no_choice else 1


ctypedef fused Score:
    float
    double


cdef inline void add_row_costs(
    const Score* scores, const char* codes, const double* costs, bint shared, Py_ssize_t n, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double cost = costs[0]
    if shared:
        for i in range(n):
            out[i] = scores[i] + cost * (codes[i] == 0)
    else:
        for i in range(n):
            out[i] = scores[i] + costs[i] * (codes[i] == 0)


cdef vectorised add_any_costs(
    Numbers scores, const char* codes, const double* costs, bint shared, Py_ssize_t n, double* out
) noexcept nogil:
    if scores.single:
        add_row_costs(<const float*>scores.data, codes, costs, shared, n, out)
    else:
        add_row_costs(<const double*>scores.data, codes, costs, shared, n, out)


def add_costs(scores, codes, costs, out):
    """Write float64 sums of the scores and, where the code is 0, the finite float64 costs: one, or one for each."""
    cdef View source = rows_of(scores, 1), marks = rows_of(codes, 1), amounts = rows_of(costs, 1)
    cdef View target = rows_of(out, 1)
    if source.length:
        add_any_costs(
            source.numbers(0), marks.data, <double*>amounts.data, amounts.length == 1, source.length,
            <double*>target.data,
        )


cdef inline void ban_row(const Score* scores, const char* codes, Py_ssize_t n, Score* out) noexcept nogil:
    cdef Py_ssize_t i
    cdef Score score, banned = -INFINITY
    for i in range(n):
        score = scores[i]
        out[i] = score if codes[i] else banned


cdef vectorised ban_any(Numbers scores, const char* codes, Py_ssize_t n, char* out) noexcept nogil:
    if scores.single:
        ban_row(<const float*>scores.data, codes, n, <float*>out)
    else:
        ban_row(<const double*>scores.data, codes, n, <double*>out)


def ban(scores, codes, out):
    """Copy the scores to an array of their own precision, with -inf where the code is 0."""
    cdef View source = rows_of(scores, 1), marks = rows_of(codes, 1), target = rows_of(out, 1)
    ban_any(source.numbers(0), marks.data, source.length, target.data)
