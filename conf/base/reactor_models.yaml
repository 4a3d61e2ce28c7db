# @package _global_
# The three models, each under its own name, as in pgcddpm.physics_weight=3.
defaults:
  - /model@cddpm: cddpm
  - /model@pgcddpm: pgcddpm
  - /model@gru: gru
  - _self_

baseline_steps: 1500  # for generators that see the observed runs alone: past this, their validation loss rises
sensors_steps: 6500  # the diagnoser that sees only process.sensors has more to learn
