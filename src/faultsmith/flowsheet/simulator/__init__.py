"""The steady state of a flowsheet, and searches that it checks."""
