"""Fit a process to noisy runs: its sensor noise, its uncertain constants and a correction."""
