defaults:
  - base/command
  - data: table
  - table: default
  - process: wgs
  - _self_
  - experiment: default
