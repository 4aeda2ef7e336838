"""The factors: one module for each kind of structure or constraint."""
