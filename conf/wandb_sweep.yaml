# For `wandb sweep`: the search of hparams_search/physics_weight.yaml, run by `wandb agent`.
project: faultsmith
method: bayes
run_cap: 12
metric: {name: validation/replay_T_mean, goal: minimize}
parameters:
  model.physics_weight: {distribution: log_uniform_values, min: 0.001, max: 10.0}
# With a plant or data of your own, add logger.mode=online: they are otherwise kept from W&B, and so is the score.
command: [faultsmith, train, model=pgcddpm, model.collocation_weight=0, model.steps=1000, "${args_no_hyphens}"]
