"""The way from NumPy arrays or tensors to the compiled code, and back."""
