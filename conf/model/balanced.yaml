# The surrogate whose balances hold by construction.
defaults: [shared/flowsheet@_here_, _self_]

name: balanced
network: balanced
width: 64
layers: 3
vapour: true  # also learn each stream's share of vapour, if the table has it

steps: 9000
batch_size: 1520  # examples of one unit at work, spread over the kinds of unit
learning_rate: 0.008
