"""Runs: their container, their simulation, their tables and their DataModules."""
