# NODE-Context, with the report's tuned settings.
defaults: [shared/absorber@_here_, _self_]

name: node_context
network: context
uncoupled: false
width: 40
layers: 4
latent: 20
steps: 1000
learning_rate: 1.126e-4
weight_decay: 9.81e-5
