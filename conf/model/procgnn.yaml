# ProcGNN at a size for a CPU. experiment=paper gives the published one.
defaults:
  - shared/direct@_here_
  - _self_
  - optional recipes/procgnn@_here_: ${experiment}

name: procgnn
network: procgnn
width: 36
layers: 2
dropout: 0
penalties: {mass: 0.05, component: 7.5e-9, atom: 0.01}

# Its parts.
ratios: true  # air and water over methane, as inputs
gate: true  # between the streams that face each other in an exchanger
two_way: true
attention: true
differential: true
residual: true
set2set: true

steps: 3000
batch_size: 30  # samples a step, spread over the flowsheets
learning_rate: 0.025
