# The engine of the LiU-ICE benchmark (Jung, Frisk and Krysander). See docs/monitoring.md.
dt: 0.05
time_unit: s
states:
  intake_manifold_pressure: {unit: Pa, range: [2.0e+4, 1.6e+5], limits: [1.0e+3, 4.0e+5]}
  Intercooler_pressure: {unit: Pa, range: [9.5e+4, 1.6e+5], limits: [3.0e+4, 4.0e+5]}
  air_mass_flow: {unit: kg/s, range: [0.002, 0.06], limits: [-0.1, 0.5]}
inputs:
  throttle_position: {unit: percent, range: [1, 30]}
  engine_speed: {unit: rad/s, range: [80, 330]}
  wastegate_position: {range: [0, 1]}
  intercooler_temperature: {unit: K, range: [275, 335]}
  ambient_pressure: {unit: Pa, range: [9.5e+4, 1.05e+5]}
outputs:
  injected_fuel_mass: {unit: kg/s, range: [3.0e-4, 5.0e-3]}
constants:
  area_0: 5.0e-6  # m2
  area_1: 1.5e-6
  area_2: 2.7e-7
  efficiency: 0.6
  by_load_1: 1.0
  by_load_2: 1.0
  by_load_3: 1.0
  by_pace: 1.0
  by_both: 1.0
  air_lag: 0.1  # s
  boost: 3.0e+5  # Pa s/kg
  fuel_0: 1.0e-4
  fuel_1: 14
  hole: 0.0  # m across
uncertain: {area_0: 0.5, area_1: 0.5, area_2: 0.3, efficiency: 0.3, by_load_1: 0.3, by_load_2: 0.3, by_load_3: 0.5,
            by_pace: 0.2, by_both: 0.2, air_lag: 0.7, boost: 0.5, fuel_0: 0.5, fuel_1: 0.2}
faults:
  leak: {constant: hole, kind: bias, size: [0.003, 0.008]}
  p_ic_gain: {sensor: Intercooler_pressure, kind: gain, size: [0.04, 0.25], either_sign: true}
  p_im_gain: {sensor: intake_manifold_pressure, kind: gain, size: [0.04, 0.25], either_sign: true}
  air_flow_gain: {sensor: air_mass_flow, kind: gain, size: [0.04, 0.25], either_sign: true}
