# The GRU baseline. The report's authors logged these settings for a GRU with their physics loss.
defaults: [shared/absorber@_here_, _self_]

name: absorber_gru
network: recurrent
cell: gru
width: 22
layers: 2
dropout: 0.268
steps: 300
learning_rate: 3.04e-4
weight_decay: 1.05e-5
