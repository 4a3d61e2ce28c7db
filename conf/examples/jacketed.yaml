# A reactor as its engineer believes it to be. See docs/monitoring.md.
dt: 1
time_unit: min
states:
  T: {unit: K, range: [428, 435], limits: [280, 700], noise: 0.05}
  C: {unit: mol/L, range: [0.06, 0.12], limits: [0, 2], noise: 0.001}
  Tc: {unit: K, range: [408, 425], limits: [280, 700], noise: 0.1}
inputs:
  Q: {unit: L/min, range: [85, 110], noise: 0.3, moves_every: 240}
  Ti: {unit: K, range: [346, 354], noise: 0.1, moves_every: 120}
  Tci: {unit: K, range: [346, 354], noise: 0.1, moves_every: 120}
  T_set: {unit: K, range: [429, 434], moves_every: 360}
  valve: {unit: percent, range: [25, 75], limits: [0, 100]}
outputs:
  Qc: {unit: L/min, range: [70, 220], noise: 0.6}
disturbances:
  Ci: {mean: 1, spread: 0.01, time: 60}  # mol/L in the feed
controllers:
  valve: {measures: T, setpoint: T_set, gain: 1.2, integral: 0.1, limits: [5, 100]}
constants: {k0: 7.2e+9, UA: 700, capacity: 3}
uncertain: {k0: 0.3, UA: 0.2, capacity: 0.2}
faults:
  fouling: {constant: UA, kind: loss, size: [0.04, 0.3]}
  catalyst: {constant: k0, kind: loss, size: [0.03, 0.25]}
  coolant_pressure: {constant: capacity, kind: loss, size: [0.02, 0.15]}
  valve_stuck: {actuator: valve, kind: stuck}
  T_bias: {sensor: T, kind: bias, size: [0.4, 3], either_sign: true}
  Tc_bias: {sensor: Tc, kind: bias, size: [0.4, 3], either_sign: true}
  Qc_gain: {sensor: Qc, kind: gain, size: [0.02, 0.12], either_sign: true}
  C_low: {sensor: C, kind: bias, size: [-0.025, -0.004]}
