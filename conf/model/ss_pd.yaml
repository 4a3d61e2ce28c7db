# SS-PD: the steady-state loss on the training runs alone.
defaults: [node, _self_]

name: ss_pd
collocation_weight: 0
physics_weight: 1.0
learning_rate: 0.01
weight_decay: 1.0
