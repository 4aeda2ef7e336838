"""The oracles, one folder for each family."""
