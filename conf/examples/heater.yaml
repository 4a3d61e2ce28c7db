# The temperature control lab, with the constants that Alexander Dowling's group published for it.
dt: 5
time_unit: s
rows: 180
hold: 12
states:
  T1: {unit: degC, range: [19.5, 25], limits: [-20, 200]}
  T2: {unit: degC, range: [19.5, 25], limits: [-20, 200]}
  # Every run starts from rest, so the body and the room are then as warm as the sensor.
  Th: {unit: degC, range: [19.5, 25], limits: [-20, 200], measured: false, starts_at: T1}
  Tamb: {unit: degC, range: [19.5, 25], limits: [-20, 200], measured: false, starts_at: T1}
inputs:
  Q1: {unit: percent, range: [0, 100], limits: [0, 100]}
conditions:
  f: [0.3, 1.0]  # share of the cooling that a covered heat sink leaves
healthy: {f: 1.0}
regions:
  rare: [{f: [0.3, 0.6]}]
sensors: [T1, Q1]
constants: {Ua: 0.0417, Ub: 0.0094, CpH: 6.0274, CpS: 0.1714}  # W/K and J/K
uncertain: {Ua: 0.3, Ub: 0.3, CpH: 0.3, CpS: 0.3}
conserved: [{Tamb: 1}]
