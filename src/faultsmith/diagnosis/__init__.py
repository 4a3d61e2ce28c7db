"""The hazard score, the GRU diagnoser and the baselines it is compared with."""
