"""Steady-state flowsheets: their description, a simulator, and surrogates of it. See docs/flowsheets.md."""
