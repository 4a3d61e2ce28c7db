# @package _global_
# For `faultsmith study`: the flowsheet surrogates, on shared splits.
defaults:
  - override /plan: flowsheet
