defaults:
  - base/training
  - base/reactor_models
  - _self_
  - experiment: default

seeds: 3  # for every row but the diagnoser on jittered runs

hydra:
  run:
    dir: outputs/ablation${digest:${hydra.job.override_dirname}}
