# The stirred tank of the DaISy collection (J. Espinosa, KU Leuven). Its record holds no faults.
dt: 0.1
time_unit: min
states:
  T: {unit: K, range: [432, 446], limits: [300, 600], noise: 0.1}
  Ca: {unit: mol/L, range: [0.07, 0.12], limits: [0, 2], noise: 0.001}
inputs:
  qc: {unit: L/min, range: [89, 111], limits: [1, 500]}
conditions:
  f: [0.25, 1.0]  # share of hA that fouling leaves
healthy: {f: 1.0}
regions:
  rare: [{f: [0.25, 0.5]}]
sensors: [T, qc]
constants: {k0: 7.2e+10, E: 1.0e+4, hA: 7.0e+5, heat: 200, q: 100, V: 100, Ca_feed: 1, T_feed: 350, T_coolant: 350}
uncertain: {k0: 0.5, hA: 0.5}
table:
  header: [time, qc, Ca, T]
