# @package _global_
# A plant whose equations are partly wrong, and whose truth is known for judging.
defaults:
  - override /data: aged
