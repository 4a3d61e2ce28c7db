# ProcGNN at a size for a CPU. experiment=paper gives the published one.
defaults:
  - shared/graph@_here_
  - _self_
  - optional recipes/procgnn@_here_: ${experiment}

name: procgnn
network: procgnn
hidden: 32  # of the blocks within a layer
shortcuts: true  # a linear path round each message, update and fusion
penalties: {mass: 0.05, component: 7.5e-9, atom: 0.01}

# Its parts.
ratios: true  # air and water over methane, as inputs
gate: true  # between the streams that face each other in an exchanger
two_way: true
attention: true
differential: true
residual: true
set2set: true
