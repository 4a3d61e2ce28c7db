defaults:
  - base/command
  - data: null
  - table: default
  - _self_
  - experiment: default

checkpoint: ???  # the folder that calibrate wrote
file: ???
opening_rows: 5  # of each run, whose readings give its first state; later readings are only compared
out: null  # .csv, .parquet or .npz; by default replayed.csv in the run's folder

# What the record would have done otherwise. Times count from each run's start, in the process's unit.
conditions: {}  # a number for any condition, throughout
fault: null  # one that the process declares
size: null  # by default the middle of the fault's range
onset: null  # by default a third of the way through
ramp: null  # the time over which the fault grows; by default it is a step
