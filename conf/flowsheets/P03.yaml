# Hydrogen. The tail gas is the only fuel.
drop: 0.01

units:
  CH4: {type: feed, composition: {CH4: 1}, flow: [500, 4000], P: 5}
  WATER: {type: feed, composition: {H2O: 1}, ratio: [2.5, 3.2], per: CH4}
  AIR: {type: feed, composition: {O2: 0.21, N2: 0.79}, ratio: [5.3, 6], per: CH4}
  C1: {type: compressor, P: 1.6}
  C2: {type: compressor, P: [22, 35], efficiency: [0.7, 0.85]}
  P1: {type: pump, P: C2.P}
  MIX1: {type: mixer}
  MIX2: {type: mixer}
  SMR: {type: reformer, T: [1085, 1135], approach: [0, 15]}
  HTS: {type: shift}
  BURN: {type: burner, heats: SMR}
  F1: {type: flash, T: [303, 323]}
  PSA: {type: separator, H2: [0.72, 0.8], others: [0.0001, 0.002], tail_P: 1.3}
  HX1: {type: exchanger, cold_T: [550, 620]}
  HX2: {type: exchanger, cold_T: [800, 880]}
  HX3: {type: exchanger, cold_T: [540, 620]}
  HX4: {type: exchanger, hot_T: [610, 690]}
  HX5: {type: exchanger, cold_T: [430, 470]}
  PROD: {type: outlet}
  COND: {type: outlet}
  FLUE: {type: outlet}

streams:
  - CH4 > C2 > HX1.cold > MIX1 > HX2.cold > SMR > HX4.hot > HTS > HX5.hot > F1 > PSA > PROD
  - WATER > P1 > HX5.cold > HX4.cold > MIX1
  - F1.liquid > COND
  - PSA.tail > C1 > MIX2 > HX3.cold > BURN > HX2.hot > HX1.hot > HX3.hot > FLUE
  - AIR > MIX2
