defaults:
  - base/command
  - data: null
  - sampler: default
  - table: default
  - _self_
  - experiment: default

checkpoint: ???
trust: null  # the class of a checkpoint's network, if it is from outside faultsmith and may be imported
runs: null  # by default 512, or one for each run of `inputs` or `opening`, or one record of a running plant
region: null  # where conditions are drawn: observed, rare (the default) or collocation
conditions: {}  # a number or a range for any condition, in place of the region's
severity: null  # keep only normal, slight, extreme or disaster runs
draws_per_run: 100  # with `severity`, how many runs may be drawn for each one kept
inputs: null  # a table whose inputs the runs follow
opening: null  # a table whose first rows the runs start with
opening_rows: 1
noise: null  # true adds sensor noise to the states of short runs
out: null  # .csv, .parquet or .npz; by default runs.csv in the run's folder
plot: null  # a .png of the first runs

# For records of a running plant, from model=operation or monitor. Times are in the process's unit.
rows: null  # by default 1440
fault: null  # one that the process declares, or TAG_bias or TAG_frozen
size: null  # by default drawn from the fault's range, for each record
onset: null  # by default a third of the way through
ramp: null  # the time over which the fault grows; by default it is a step
