"""Medium problems with awkward scores, and independent checks of their solutions. soak.py runs them."""
