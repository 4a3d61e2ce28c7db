# @package _global_
defaults:
  - /model@monitor: monitor

workers: 2  # trainings at a time

records:
  healthy_rows: 14400
  rows: 720  # of each test record
  runs: 8  # test records of each fault, and three times as many healthy ones

# How the plant departs from examples/wgs_loop.yaml. No monitor is told.
hidden:
  file: wgs_loop_aged.py
  states:
    jacket: {range: [390, 470], measured: false}
  disturbances:
    air: {mean: 300, spread: 3, time: 120}
  faults:
    hydrogen_leak: {balance: H2, size: [-0.2, -0.05]}
    side_reaction: {balance: CO, size: [0.05, 0.2]}
