"""The engine for blocks that rows tie together."""
