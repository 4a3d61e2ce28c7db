"""The parts of `simulate` and `study` for a process with equations in time."""
