"""One module for each command, and what they share: checkpoints, folders, tracking and ranks."""
