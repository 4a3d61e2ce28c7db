defaults:
  - base/training
  - model: pgcddpm
  - _self_
  - experiment: default
  - hparams_search: null

generator: null  # for model=gru: a generator's checkpoint, which supplies the missing runs
pretrained: null  # for a flowsheet model: a checkpoint to fine-tune
checkpoint: null  # a checkpoint of this model to resume from
