defaults:
  - operation@operation
  - _self_
  - optional recipes/monitor@_here_: ${experiment}

name: monitor
job: monitor
false_alarms: 0.005  # the most that healthy rows may be in alarm, as a share
sensor_faults: auto  # name each tag's bias and freezing; auto does so if no other fault is declared or labelled
source: auto  # of healthy operation: replay, bootstrap, autoregression or diffusion; auto tries each

generated_steps: 1200000  # of faults' effects
examples: 400000  # for each of the three networks
width: 64
layers: 2
dropout: 0

steps: 6000
batch_size: 256
optimizer: adam
learning_rate: 0.005
weight_decay: 0.05
decay: true
