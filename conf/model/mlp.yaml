defaults: [shared/direct@_here_, _self_]

name: mlp
network: mlp
width: 48
layers: 3

steps: 8500
batch_size: 160
learning_rate: 0.015
