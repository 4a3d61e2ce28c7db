defaults: [shared/direct@_here_, _self_]

name: gcn
network: convolutions
convolution: gcn
width: 64
layers: 3
dropout: 0

steps: 5200
batch_size: 30
learning_rate: 0.02
