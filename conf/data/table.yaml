# Your own runs.
defaults: [measured, _self_]

name: table
path: ???
faults: null  # for model=monitor: runs with a `fault` column
