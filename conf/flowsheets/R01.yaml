# Hydrogen, with an adiabatic pre-reformer. Part of the tail gas goes back to the feed, and the rest is burnt.
drop: 0.01

units:
  CH4: {type: feed, composition: {CH4: 1}, flow: [500, 4000], P: 5}
  WATER: {type: feed, composition: {H2O: 1}, ratio: [2.5, 4.5], per: CH4}
  FUEL: {type: feed, composition: {CH4: 1}, ratio: [0.55, 0.7], per: CH4}
  AIR: {type: feed, composition: {O2: 0.21, N2: 0.79}, ratio: [10.5, 11.5], per: CH4}
  C1: {type: compressor, P: [15, 35], efficiency: [0.7, 0.85]}
  C2: {type: compressor, P: C1.P}
  P1: {type: pump, P: C1.P}
  MIX1: {type: mixer}
  SP1: {type: splitter, to_C2: [0.1, 0.5]}
  PRE: {type: reformer}
  SMR: {type: reformer, T: [1075, 1200], approach: [0, 15]}
  HTS: {type: shift}
  BURN: {type: burner, heats: SMR}
  COOL1: {type: cooler, T: [303, 323]}
  F1: {type: flash}
  PSA: {type: separator, H2: [0.8, 0.92], others: [0.0001, 0.002], tail_P: 1.3}
  HX1: {type: exchanger, cold_T: [725, 825]}
  HX2: {type: exchanger, hot_T: [585, 675]}
  HX3: {type: exchanger, cold_T: [850, 925]}
  HX4: {type: exchanger, cold_T: [420, 460]}
  PROD: {type: outlet}
  COND: {type: outlet}
  FLUE: {type: outlet}

streams:
  - CH4 > C1 > MIX1 > HX1.cold > PRE > HX3.cold > SMR > HX2.hot > HTS > HX4.hot > COOL1 > F1 > PSA > PROD
  - WATER > P1 > HX4.cold > HX2.cold > MIX1
  - F1.liquid > COND
  - PSA.tail > SP1 > C2 > MIX1
  - SP1 > BURN > HX3.hot > HX1.hot > FLUE
  - FUEL > BURN
  - AIR > BURN
