defaults:
  - cddpm
  - _self_
  - optional recipes/pgcddpm@_here_: ${experiment}

name: pgcddpm
physics_weight: 1.0  # scales both terms below; 0 trains exactly as cddpm
residual_weight: 0.3  # of the physics loss; without collocation it is taken on the network's own runs
collocation_weight: 6.0  # of the denoising loss on runs solved from the equations
collocation_batch: 32  # such runs, or the network's own, a step, over all devices

sampler: {physics: true}
