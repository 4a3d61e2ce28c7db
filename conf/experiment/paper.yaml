# @package _global_
# The paper's own architectures and recipes. Each model's part is in model/recipes/.
baseline_steps: 156000
case_steps: 2000
data:
  scored_runs: 64  # a run takes about a second to sample
  test_runs: 16
trainer:
  gradient_clip_val: null
  val_check_interval: 2600
