"""The way from NumPy arrays or tensors to the compiled code, and back, for factors and mappings alike.

`dispatch` chooses between `numpy_backend` and `torch_backend`. Only the modules named ``torch_*`` import torch.
"""
