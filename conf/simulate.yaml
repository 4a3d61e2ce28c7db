defaults:
  - base/command
  - data: null
  - process: wgs
  - _self_
  - experiment: default

runs: null  # by default 130 short runs, or one record of a running plant
region: null  # where the conditions of short runs are drawn: observed (the default), rare or collocation
conditions: {}  # a number or a range for any condition, in place of the region's
noise: null  # add sensor noise; by default to records, and not to short runs
out: null  # .csv, .parquet or .npz; by default runs.csv in the run's folder
plot: null  # a .png of the first runs

# For records of a running plant. Times are in the process's unit.
rows: null  # by default 1440
fault: null  # one that the process declares
size: null  # by default drawn from the fault's range, for each record
onset: null  # by default a third of the way through
ramp: null  # the time over which the fault grows; by default it is a step
