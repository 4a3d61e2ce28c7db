defaults:
  - base/command
  - data: null
  - _self_
  - experiment: default

checkpoint: ???  # of a flowsheet surrogate
trust: null  # the class of a checkpoint's network, if it is from outside faultsmith and may be imported
flowsheet: null  # a name or a .yaml file; needed if the model was trained on several
maximize: null  # such as 'PROD.H2_flow / (CH4.flow + FUEL.flow)'
minimize: null
constraints: null  # such as 'FLUE.T > 420 and TAIL.CO < 0.01'
conditions: {}  # a number or a range for any set-point, in place of the flowsheet's

population: 256
generations: 80
checks: 256  # candidates that the simulator recomputes
winners: 5
out: null  # .csv, .parquet or .npz; by default winners.csv in the run's folder
