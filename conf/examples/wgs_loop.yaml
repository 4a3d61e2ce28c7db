# What `faultsmith study experiment=monitor` tells its monitor of the reactor.
dt: 0.1
time_unit: min
states:
  T: {unit: K, range: [528, 552], limits: [290, 1200], noise: 0.2}
  CO: {unit: mol/L, range: [0.02, 0.06], limits: [0, 10], noise: 0.001}
  H2: {unit: mol/L, range: [1.4, 1.5], limits: [0, 10], noise: 0.004}
  H2O: {unit: mol/L, range: [1.4, 1.6], limits: [0, 10], measured: false}
  CO2: {unit: mol/L, range: [1.4, 1.5], limits: [0, 10], measured: false}
inputs:
  q: {unit: L/min, range: [80, 120], noise: 0.3, moves_every: 25}
  T_feed: {unit: K, range: [540, 560], noise: 0.2, moves_every: 15}
  T_set: {unit: K, range: [530, 550], moves_every: 35}
  Tc: {unit: K, range: [390, 470], limits: [290, 800]}
disturbances:
  CO_feed: {mean: 1.5, spread: 0.015, time: 6}  # mol/L
controllers:
  Tc: {measures: T, setpoint: T_set, gain: -1.0, integral: -2.5, limits: [350, 500]}
constants: {k0: 1.0e+10, Ea: 7.2e+4, UA: 5.0e+4, heat: 4.1e+4, H2O_feed: 3.0}
uncertain: {k0: 0.7, UA: 0.3, heat: 0.1, H2O_feed: 0.05}
faults:
  fouling: {constant: UA, kind: loss, size: [0.05, 0.3]}
  catalyst: {constant: Ea, kind: gain, size: [0.1, 0.3]}
  reaction_lost: {constant: Ea, kind: gain, size: [0.55, 0.8]}
  steam_low: {constant: H2O_feed, kind: loss, size: [0.1, 0.4]}
  cooler_stuck: {actuator: Tc, kind: stuck}
  T_bias: {sensor: T, kind: bias, size: [3, 15], either_sign: true}
  H2_gain: {sensor: H2, kind: gain, size: [0.02, 0.15], either_sign: true}
