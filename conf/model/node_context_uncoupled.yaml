# NODE-Context-Uncoupled, with the report's tuned settings.
defaults: [shared/absorber@_here_, _self_]

name: node_context_uncoupled
network: context
uncoupled: true
width: 25
layers: 4
latent: 6
steps: 500
learning_rate: 4.379e-4
weight_decay: 2.9e-7
