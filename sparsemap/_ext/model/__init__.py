"""From a padded batch to one item's program, and the contract of a built-in structure."""
