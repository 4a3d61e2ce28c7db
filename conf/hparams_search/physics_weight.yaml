# @package _global_
# Optuna's search for the weight of the physics loss. It needs the `optuna` extra.
defaults:
  - override /hydra/sweeper: optuna

model:
  collocation_weight: 0  # beside solved runs, the physics loss makes no clear difference
  steps: 1000

optimized_metric: validation/replay_${process.headline}_mean

hydra:
  mode: MULTIRUN
  sweeper:
    direction: minimize
    n_trials: 12
    n_jobs: 1
    max_failure_rate: 1.0  # a weight that diverges does not end the search
    sampler:
      seed: 0
      n_startup_trials: 5
    params:
      model.physics_weight: tag(log, interval(0.001, 10.0))
