"""Readings and runs: how they are read, cut, simulated and written."""
