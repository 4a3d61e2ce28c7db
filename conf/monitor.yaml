defaults:
  - base/command
  - data: null
  - table: default
  - _self_
  - experiment: default

checkpoint: ???
file: ???  # a table, a folder of them, or - for rows on standard input
out: null  # .csv, .parquet or .npz; by default verdicts.csv in the run's folder
events: null  # the same; by default events.csv there
page: null  # .html; by default timeline.html there
