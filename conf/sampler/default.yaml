# null takes the value that the model was trained with (model.sampler).
method: null  # multistep or ancestral
steps: null
physics: null  # false gives the network alone
tolerance: 1.0e-3  # the largest physics residual that a corrected run may have
