# What the absorber's models share.
defaults:
  - _self_
  - override /data@_global_.data: absorber
  - override /process@_global_.process: absorber

job: absorber
optimizer: adam
weight_decay: 0
decay: false

# The members that are trained side by side. Each is scored on the runs that it did not see.
ensemble:
  resampling: bag  # of all runs; or test_fold, a bag of all but the first repeat's last fold; or folds
  members: 100  # of a bag
  folds: 5
  repeats: 100
  split_seed: 42  # of the first repeat
