# Your own runs.
defaults: [measured, _self_]

name: table
path: ???
