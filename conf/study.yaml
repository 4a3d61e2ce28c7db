defaults:
  - training
  - models
  - optional published: ${process}
  - _self_
  - experiment: default

case_steps: 600  # the paper's three cases have few runs

hydra:
  run:
    # The same command finds the same folder, and carries on there.
    dir: outputs/study${digest:${hydra.job.override_dirname}}
