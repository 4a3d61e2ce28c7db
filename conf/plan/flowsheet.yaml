# @package _global_
# Each model is under its own name, as in models.procgnn.width=48.
defaults:
  - /model@models.procgnn: procgnn
  - /model@models.gat: gat
  - /model@models.gin: gin
  - /model@models.gcn: gcn
  - /model@models.balanced: balanced
  - /model@models.mlp: mlp
  - _self_

models:
  mlp:  # sees as many samples as the graph networks
    steps: 2400
    batch_size: 30

# Trained jointly once more, with these factors, to take about as long on a CPU as the other models.
equal_time:
  procgnn: {steps: 0.4, batch_size: 1}
  mlp: {steps: 2.9, batch_size: 5}

boosting: {trees: 120, leaves: 8, learning_rate: 0.12}

single: null  # the flowsheets that also get models of their own; by default every fourth
single_steps: 0.15  # their share of each model's steps
unseen: null  # the flowsheets left out for zero-shot and fine-tuning; by default the last
zero_shot_steps: 0.3  # the share of each model's steps for training without them
fine_tune: {few: 20, steps: 200, rate: 0.2}  # rate multiplies each model's learning rate

test_folds: 1  # how many of data.folds are tested on in turn
ablations: false  # also train ProcGNN without each of its parts and penalties
workers: 2  # trainings at a time
