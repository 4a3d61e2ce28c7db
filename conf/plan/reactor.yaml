# @package _global_
defaults:
  - /models
  - optional /published: ${process}

case_steps: 600  # the paper's three cases have few runs
