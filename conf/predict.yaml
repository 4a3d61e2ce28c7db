defaults:
  - base/command
  - data: null
  - table: default
  - _self_
  - experiment: default

checkpoint: ???  # of an absorber model or a flowsheet surrogate
trust: null  # the class of a checkpoint's network, if it is from outside faultsmith and may be imported
conditions: {}  # inlets or set-points, as in conditions.CO2_in=0.08 or conditions.SMR.T=1150
file: null  # a table of them, a row for each case
out: null  # .csv, .parquet or .npz; by default predictions.csv in the run's folder

# For flowsheets. The run's folder also gets report.html, on the first case.
flowsheet: null  # a name or a .yaml file; needed if the model was trained on several
target: null  # a quantity to rank the set-points by, such as PROD.H2_flow; by default all the outlets' properties
