defaults:
  - base/training
  - plan: reactor
  - optional published: ${process}
  - _self_
  - experiment: default

hydra:
  run:
    # The same command finds the same folder, and carries on there.
    dir: outputs/study${digest:${hydra.job.override_dirname}}
