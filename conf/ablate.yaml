defaults:
  - training
  - models
  - _self_
  - experiment: default

seeds: 3  # for the headline rows; the others get one

hydra:
  run:
    dir: outputs/ablation${digest:${hydra.job.override_dirname}}
