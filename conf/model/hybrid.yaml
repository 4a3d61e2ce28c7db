# The zone equations, and a Bayesian correction of what they miss.
defaults: [shared/absorber@_here_, _self_]

name: hybrid
network: hybrid
steps: 100
learning_rate: 0.1
decay: true
