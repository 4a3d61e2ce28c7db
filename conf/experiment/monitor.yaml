# @package _global_
# For `faultsmith study`: a monitor of the reactor under temperature control.
defaults:
  - override /plan: monitor
