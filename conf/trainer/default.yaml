# Arguments of Lightning's Trainer. Add others as +trainer.KEY=VALUE.
accelerator: auto  # a GPU if torch finds one; or cpu, or gpu
devices: 1  # a count, auto or -1 for all GPUs, or a list of GPUs
precision: 32-true
max_steps: null  # in place of model.steps
val_check_interval: 500  # steps between validations, each of which saves last.ckpt
log_every_n_steps: 25
gradient_clip_val: 1.0
