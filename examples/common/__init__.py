"""What the example scripts share: readers, network parts, the training loop and its options."""
