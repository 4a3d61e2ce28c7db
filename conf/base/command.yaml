# @package _global_
# What every command shares.
defaults:
  - _self_
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none

seed: 0
device: auto  # a GPU if torch finds one; or cpu, gpu or cuda:N

hydra:
  run:
    dir: outputs/${hydra.job.name}/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/sweep/${now:%Y-%m-%d_%H-%M-%S_%f}
  callbacks:
    sweep_folder:
      _target_: faultsmith.commands.launching.SweepFolder
  output_subdir: null
  job:
    name: ${hydra.job.config_name}
