# What noisy runs of a plant share. The equations are calibrated on them.
defaults: [sizes, _self_]

held_out: 0.1  # share of the runs for validation, and again for the test
split_seed: 0  # apart from seed, so that every job holds out the same runs
calibration_runs: 200  # at most this many training runs are fitted
calibration_steps: 16  # at most
