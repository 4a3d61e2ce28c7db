defaults:
  - _self_
  - optional recipes/cddpm@_here_: ${experiment}

name: cddpm
job: generator
network: null  # a class of your own, in place of the U-Net
widths: [16, 16]  # channels of the U-Net at each level
memory: 64  # width of the LSTM that writes the states; 0 leaves it out
drivers_first: true  # generate the first row and the inputs ahead of the other states
prediction: clean  # or noise
schedule: {name: cosine}
robust: 0.01  # scaled error past which the loss on states grows linearly; 0 gives MSE

steps: 6000
batch_size: 8  # observed runs a step, over all devices
optimizer: muon  # or adam
learning_rate: 0.008
decay: true  # warm up, then fall linearly to zero

sampler: {method: multistep, steps: 12, physics: false}
