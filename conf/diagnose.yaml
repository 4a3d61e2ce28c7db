defaults:
  - base/command
  - data: null
  - table: default
  - _self_
  - experiment: default

checkpoint: ???
trust: null  # the class of a checkpoint's network, if it is from outside faultsmith and may be imported
file: ???
per_step: false  # a row for every time step, judged from the run so far
out: null  # .csv, .parquet or .npz; by default verdicts.csv in the run's folder
