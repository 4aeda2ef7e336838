"""The engine that needs only a MAP oracle."""
