"""The choice of engine, and the entry points that Python calls."""
