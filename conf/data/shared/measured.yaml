# What noisy runs of a plant share. The equations are calibrated on them.
defaults: [sizes@_here_, _self_]

held_out: 0.1  # share of the runs for validation, and again for the test
split_seed: 0  # apart from seed, so that every job holds out the same runs
calibration: auto  # or force a model: given (which fits only the noise), fitted or hybrid
calibration_runs: null  # fit only about this many windows of process.rows rows; by default all
calibration_steps: 40  # at most, in each stage of the fit
