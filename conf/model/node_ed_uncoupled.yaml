# NODE-ED-Uncoupled, with the report's tuned settings.
defaults: [shared/absorber@_here_, _self_]

name: node_ed_uncoupled
network: encoder_decoder
uncoupled: true
width: 9
layers: 1
latent: 24
steps: 500
learning_rate: 1.554e-4
weight_decay: 9.98e-6
