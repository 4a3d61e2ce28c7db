# What ProcGNN and the graph baselines share, so that they differ in their layers alone.
defaults: [direct@_here_, _self_]

width: 64
layers: 5
dropout: 0
waves: 0.7  # also read each setting as a sine and a cosine, which turn this far for one unit's spread; 0 does not
knee: 0.1

steps: 2400
batch_size: 30  # samples a step, spread over the flowsheets
learning_rate: 0.012
