"""Memory, arrays, threads, vectors, and the tables of tolerances and tuning."""
