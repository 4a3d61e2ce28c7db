# SS-C-PD: NODE-ED-Uncoupled with the steady-state loss, collocation and parameter discovery.
defaults: [shared/absorber@_here_, _self_]

name: node
network: steady_state_guided
uncoupled: true
width: 14
layers: 2
latent: 9
physics_weight: 0.5  # of the gap to the steady state on training runs
collocation_weight: 10.0  # of that gap on grid points
collocation_batch: 100
steps: 300
learning_rate: 0.03
decay: true
