"""The Process interface, its solvers and its residuals."""
