# @package _global_
# What every command that trains shares.
defaults:
  - command
  - /data: simulated
  - /table: default
  - /process: wgs
  - /trainer: default
  - /logger: wandb
  - /callbacks: none
  - /sampler: default

cache: outputs/cache  # where simulated flowsheets are kept for the next job
optimized_metric: null  # a key of metrics.json, which the job returns to a sweeper such as Optuna
trust: null  # the class of a checkpoint's network, if it is from outside faultsmith and may be imported
