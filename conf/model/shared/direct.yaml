# For the surrogates that predict each property outright.
defaults: [flowsheet@_here_, _self_]

logarithmic: true  # learn the logarithms of T and P
knee: 0.02  # of the smooth L1 loss
penalties: {mass: 0, component: 0, atom: 0}
