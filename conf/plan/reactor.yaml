# @package _global_
defaults:
  - /base/reactor_models

case_steps: 600  # the paper's three cases have few runs
workers: 2  # trainings at a time
