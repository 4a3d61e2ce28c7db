# @package _global_
# Each model is under its own name, as in models.node.collocation_weight=3. The slowest come first.
defaults:
  - /model@models.node_context: node_context
  - /model@models.node: node
  - /model@models.node_context_uncoupled: node_context_uncoupled
  - /model@models.absorber_lstm: absorber_lstm
  - /model@models.absorber_gru: absorber_gru
  - /model@models.node_ed_uncoupled: node_ed_uncoupled
  - /model@models.ss_pd: ss_pd
  - /model@models.hybrid: hybrid
  - /model@models.node_ed: node_ed
  - /model@models.absorber_rnn: absorber_rnn

ensemble: {members: 100, folds: 5, repeats: 100, split_seed: 42}  # for all of them
bagged: [hybrid, node, node_ed_uncoupled, absorber_gru]
workers: 2  # trainings at a time
