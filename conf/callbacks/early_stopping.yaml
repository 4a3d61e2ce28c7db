early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: validation/loss
  mode: min
  min_delta: 0.0
  patience: 3  # validations, one every trainer.val_check_interval steps
