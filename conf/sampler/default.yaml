# null takes the value that the model was trained with (model.sampler).
method: null  # multistep or ancestral
steps: null  # with another method than the model's: 24 for multistep, 250 for ancestral
physics: null  # false gives the network alone
tolerance: 1.0e-3  # the largest physics residual that a corrected run may have
