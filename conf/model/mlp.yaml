defaults: [shared/direct@_here_, _self_]

name: mlp
network: tabular.MLP
width: 96
layers: 3

steps: 4000
batch_size: 160
learning_rate: 0.005
