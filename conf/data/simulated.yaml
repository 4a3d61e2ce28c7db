# Runs solved from the process's equations, which are taken as exact.
defaults: [shared/sizes@_here_, _self_]

name: simulated
train_runs: 130
validation_runs: 64
test_runs: 256
