defaults:
  - job
  - data: null
  - process: wgs
  - _self_
  - experiment: default

runs: 130
region: observed  # where conditions are drawn: observed, rare or collocation
conditions: {}  # a number or a range for any condition, in place of the region's
noise: false  # add sensor noise to the states
out: null  # .csv, .parquet or .npz; by default runs.csv in the run's folder
plot: null  # a .png of the first runs
