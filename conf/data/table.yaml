# Your own runs.
defaults: [shared/measured@_here_, _self_]

name: table
path: ???
faults: null  # for model=monitor: runs with a `fault` column
