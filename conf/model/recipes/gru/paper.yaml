# Table 3 of the paper, which does not give the number of steps.
width: 64
layers: 8
pooling: false
early: false
side_weight: 0
noise: false
add: disasters
steps: 2000
batch_size: 50
optimizer: adam
learning_rate: 1.0e-3
decay: false
