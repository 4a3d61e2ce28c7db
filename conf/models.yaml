# The three models, each under its own name, as in pgcddpm.physics_weight=3.
defaults:
  - model@cddpm: cddpm
  - model@pgcddpm: pgcddpm
  - model@gru: gru
  - _self_

sensors_steps: 1500  # the diagnoser that sees only process.sensors has more to learn
