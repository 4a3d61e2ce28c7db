defaults:
  - base/command
  - data: null
  - sampler: default
  - table: default
  - _self_
  - experiment: default

checkpoint: ???
trust: null  # the class of a checkpoint's network, if it is from outside faultsmith and may be imported
runs: null  # by default 512, or one for each run of `inputs` or `opening`
region: rare  # where conditions are drawn: observed, rare or collocation
conditions: {}  # a number or a range for any condition, in place of the region's
severity: null  # keep only normal, slight, extreme or disaster runs
draws_per_run: 100  # with `severity`, how many runs may be drawn for each one kept
inputs: null  # a table whose inputs the runs follow
opening: null  # a table whose first rows the runs start with
opening_rows: 1
noise: false  # add sensor noise to the states
out: null  # .csv, .parquet or .npz; by default runs.csv in the run's folder
plot: null  # a .png of the first runs
