# The RNN baseline, with the report's tuned settings.
defaults: [shared/absorber@_here_, _self_]

name: absorber_rnn
network: recurrent
cell: rnn
width: 28
layers: 1
dropout: 0.36
steps: 300
learning_rate: 4.715e-4
weight_decay: 6.94e-6
