# What the flowsheet surrogates share.
defaults:
  - _self_
  - override /data@_global_.data: flowsheet
  - override /process@_global_.process: flowsheet

job: surrogate
optimizer: muon
decay: true
