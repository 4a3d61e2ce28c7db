"""The one train path: fitting, checkpoints, tracking, ranks, folders and sweeps."""
