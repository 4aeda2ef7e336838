"""What happens to the rare item that the compiled core cannot finish by itself, and exact MAP. NumPy only."""
