# Hydrogen, with much heat recovery. The tail gas is the only fuel.
drop: 0.01

units:
  CH4: {type: feed, composition: {CH4: 1}, flow: [500, 4000], P: 5}
  WATER: {type: feed, composition: {H2O: 1}, ratio: [2.5, 3.2], per: CH4}
  AIR: {type: feed, composition: {O2: 0.21, N2: 0.79}, ratio: [5.3, 6], per: CH4}
  C1: {type: compressor, P: [22, 35], efficiency: [0.7, 0.85]}
  C2: {type: compressor, P: 1.3}
  P1: {type: pump, P: C1.P}
  MIX1: {type: mixer}
  SMR: {type: reformer, T: [1085, 1135], approach: [0, 15]}
  HTS: {type: shift}
  BURN: {type: burner, heats: SMR}
  COOL1: {type: cooler, T: [303, 323]}
  F1: {type: flash}
  PSA: {type: separator, H2: [0.72, 0.8], others: [0.0001, 0.002], tail_P: 1.3}
  HX1: {type: exchanger, cold_T: [550, 600]}
  HX2: {type: exchanger, cold_T: [640, 700]}
  HX3: {type: exchanger, approach: [260, 330]}
  HX4: {type: exchanger, cold_T: [530, 580]}
  HX5: {type: exchanger, hot_T: [600, 680]}
  HX7: {type: exchanger, cold_T: [550, 620]}
  HX8: {type: exchanger, cold_T: [400, 440]}
  PROD: {type: outlet}
  COND: {type: outlet}
  FLUE: {type: outlet}

streams:
  - CH4 > C1 > HX1.cold > MIX1 > HX2.cold > HX3.cold > SMR > HX3.hot > HX2.hot > HX1.hot > HX5.hot > HTS
  - HTS > HX7.hot > HX8.hot > COOL1 > F1 > PSA > PROD
  - WATER > P1 > HX8.cold > HX4.cold > MIX1
  - F1.liquid > COND
  - PSA.tail > HX7.cold > BURN > HX4.hot > FLUE
  - AIR > C2 > HX5.cold > BURN
