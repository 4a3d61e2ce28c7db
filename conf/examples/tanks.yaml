# The cascaded tanks of Schoukens and Noel. See docs/calibration.md.
dt: 4
time_unit: s
states:
  y: {unit: V, range: [3, 9.5], limits: [0, 10], saturates: true}
  upper: {unit: V, range: [2, 9.5], limits: [0, 11], saturates: true, measured: false}
inputs:
  u: {unit: V, range: [0.4, 6.5], limits: [0, 10]}
conditions:
  outlet: [0.5, 1.0]  # share of the lower outlet that a blockage leaves
  pump: [0.5, 1.0]  # share of its flow that a worn pump delivers
healthy: {outlet: 1.0, pump: 1.0}
regions:
  rare: [{outlet: [0.5, 0.7]}]
constants: {k_pump: 0.04, k_upper: 0.05, k_lower: 0.05, areas: 1.0, caught: 0.5}
uncertain: {k_pump: 0.5, k_upper: 0.5, k_lower: 0.5, areas: 0.3, caught: {spread: 0.5, bounds: [0, 1]}}
