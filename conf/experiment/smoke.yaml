# @package _global_
# Checks that a job runs. Its results mean nothing.
seeds: 2
trainer:
  max_steps: 10
  log_every_n_steps: 5
data:
  validation_runs: 8
  test_runs: 8
  collocation_runs: 64
  scored_runs: 16
  calibration_runs: 6
  runs: 8
  samples: 20
  per_class: {observed: 8, added: 8, validation: 6, test: 6}
ensemble: {members: 4, repeats: 2}
boosting: {trees: 1}
