# The GRU baseline. The report's settings were not logged; these were chosen on simulated runs.
defaults: [shared/absorber@_here_, _self_]

name: absorber_gru
network: networks.Recurrent
cell: gru
width: 16
layers: 1
dropout: 0.268
steps: 300
learning_rate: 1.0e-3
weight_decay: 1.05e-5
