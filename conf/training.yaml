# What every command that trains shares.
defaults:
  - job
  - data: simulated
  - table: default
  - process: wgs
  - trainer: default
  - logger: wandb
  - sampler: default

cache: outputs/cache  # where simulated flowsheets are kept for the next job
