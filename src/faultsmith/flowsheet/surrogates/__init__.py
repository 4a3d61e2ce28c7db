"""Networks that stand in for the simulator."""
