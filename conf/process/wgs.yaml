# The water-gas shift, CO + H2O <=> CO2 + H2, in a cooled stirred tank. See docs/reactor.md.
name: wgs
rows: 100
dt: 0.1  # between rows
time_unit: min
hold: 10  # rows for which the inputs stay constant

# range: where first rows and inputs are drawn. limits: what is physically possible.
# noise: the standard deviation of a sensor.
states:
  CO: {unit: mol/L, range: [1.5, 2.0], limits: [0, 10], noise: 0.01}
  H2O: {unit: mol/L, range: [3.0, 3.5], limits: [0, 10], noise: 0.01}
  CO2: {unit: mol/L, range: [0.2, 0.2], limits: [0, 10], noise: 0.01}
  H2: {unit: mol/L, range: [0.2, 0.2], limits: [0, 10], noise: 0.01}
  T: {unit: K, range: [500, 550], limits: [290, 1200], noise: 1.0}
inputs:
  Tc: {unit: K, range: [350, 500], limits: [290, 800], noise: 1.0}
  q: {unit: L/min, range: [70, 150], limits: [0, 1000], noise: 1.0}

headline: T  # the state whose errors lead the reports
sensors: [T, Tc, q]  # what a plant without analysers measures

# Conditions outside these ranges are refused.
conditions:
  f: [0.3, 1.0]  # share of the jacket's heat transfer that fouling leaves
  f_Ea: [1.0, 1.8]  # factor by which catalyst decay raises the activation energy
healthy: {f: 1.0, f_Ea: 1.0}  # for records without fault labels

# A region is a list of boxes, each with its share of the runs.
regions:
  observed:
    - {share: 30, f: [0.6, 1.0], f_Ea: [1.0, 1.2]}
    - {share: 30, f: [0.6, 1.0], f_Ea: [1.2, 1.3]}
    - {share: 30, f: [0.6, 1.0], f_Ea: [1.3, 1.4]}
    - {share: 30, f: [0.6, 1.0], f_Ea: [1.4, 1.45]}
    - {share: 10, f: [0.6, 1.0], f_Ea: [1.45, 1.5]}
  rare:
    - {share: 1, f: [0.5, 0.6], f_Ea: [1.5, 1.6]}
  collocation:
    - {share: 6, f: [0.48, 0.62], f_Ea: [1.48, 1.62]}
    - {share: 4, f: [0.5, 1.0], f_Ea: [1.0, 1.6]}

# Where generators are scored.
probes:
  interpolation: {f: 0.72, f_Ea: 1.30}
  extrapolation: {f: 0.55, f_Ea: 1.55}
  rare_region: {f: [0.5, 0.6], f_Ea: [1.5, 1.6]}

constants:
  V: 100.0  # L
  rho_Cp: 239.0  # J/(L K)
  k0: 1.0e+10  # L/(mol min)
  Ea: 7.2e+4  # J/mol
  R: 8.314  # J/(mol K)
  dH: -4.1e+4  # J/mol
  UA: 5.0e+4  # J/(min K)
  K_slope: 4577.8  # K; ln K = K_slope / T - K_offset
  K_offset: 4.33
  CO_feed: 1.5  # mol/L
  H2O_feed: 3.0
  CO2_feed: 0.0
  H2_feed: 0.0
  T_feed: 550.0  # K

# For calibration: the constants that may be wrong, each with its relative spread,
# and the sums of states that a correction may not change (carbon, hydrogen and oxygen).
uncertain: {k0: 1.0, Ea: 0.03, UA: 0.3, dH: 0.1, V: 0.1, K_offset: 0.1}
conserved:
  - {CO: 1, CO2: 1}
  - {H2O: 1, H2: 1}
  - {CO: 1, H2O: 1, CO2: 2}

hazard:
  overheating: {weight: 0.25, from_row: 10, safe: 650.0, span: 100.0}  # K; the start-up is exempt
  lost_yield: {weight: 0.75, ideal: 1.5}  # mol/L of H2
  thresholds: {slight: 0.15, extreme: 0.35, disaster: 0.60}  # where each class begins

solver:
  method: rodas4  # or one of torchdiffeq's: dopri5, dopri8, rk4, ...
  rtol: 2.0e-5
  atol: 3.0e-3
  max_steps: 20000  # for one run
