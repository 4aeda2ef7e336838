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


def encode_choices(choices, labels, double no_choice, codes):
    """For each row's float64 choice, mark `codes` where the row has that label.

    `no_choice` is NaN if rows cannot stay empty. A row whose choice is neither that nor a label is all INVALID.
    """
    cdef Py_ssize_t i, n_rows = len(labels)
    cdef View values = rows_of(choices, 1), names = rows_of(labels, n_rows), rows = rows_of(codes, values.length)
    cdef const int* line
    cdef double choice
    cdef int[3] guesses
    cdef int guess, column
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
        memset(rows.at(i, 0), 0 if column >= 0 or choice == no_choice else INVALID, rows.length)
        if column >= 0:
            rows.at(i, 0)[column] = CHOSEN if no_choice == no_choice else 1
