"""From marginals to a mixture of structures."""
