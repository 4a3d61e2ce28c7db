# @package _global_
# For `faultsmith study`: the absorber's models, compared on shared splits.
defaults:
  - override /plan: absorber
