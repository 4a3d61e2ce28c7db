defaults:
  - _self_
  - optional recipes/gru@_here_: ${experiment}

name: gru
job: diagnoser
network: null  # a class of your own, in place of the GRU
channels: null  # by default all; or a list such as [T,Tc,q]
anywhere: true  # also learn later windows and faulty sensors, from the equations; false: start-ups only
width: 32  # with anywhere, 4 more for each channel that it does not see
layers: 1
pooling: true  # the head also sees running means and extremes
early: true  # learn a verdict at every row, not only the last
side_weight: 1.0  # of the losses on the hazard score and the causes; 0 gives a plain classifier
noise: true  # train on sensor noise of random strength

# Runs added to the observed ones.
source: generator  # with no generator=, the equations; or equations, jitter or none; if calibrated, given or fitted
add: all  # classes across observed and rare conditions; or disasters, from the rare region

baselines: false  # also score a threshold alarm and boosted trees on the same runs

steps: 2000
batch_size: 64
optimizer: muon
learning_rate: 0.012
decay: true
