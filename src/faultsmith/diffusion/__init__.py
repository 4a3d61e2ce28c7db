"""Conditional diffusion over runs: C-DDPM and Pg-CDDPM."""
