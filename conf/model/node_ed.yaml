# NODE-ED, with the report's tuned settings.
defaults: [shared/absorber@_here_, _self_]

name: node_ed
network: encoder_decoder
uncoupled: false
width: 8
layers: 2
latent: 18
steps: 300
learning_rate: 3.835e-4
weight_decay: 4.29e-5
