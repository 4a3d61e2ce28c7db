"""Stiff methods, the closed-loop stepper, and residuals."""
