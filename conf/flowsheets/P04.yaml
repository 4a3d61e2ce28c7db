# Hydrogen, with two shifts that raise the steam.
drop: 0.01

units:
  CH4: {type: feed, composition: {CH4: 1}, flow: [500, 4000], P: 5}
  WATER: {type: feed, composition: {H2O: 1}, ratio: [2.5, 4.5], per: CH4}
  FUEL: {type: feed, composition: {CH4: 1}, ratio: [0.6, 0.8], per: CH4}
  AIR: {type: feed, composition: {O2: 0.21, N2: 0.79}, ratio: [10, 12.4], per: FUEL}
  C1: {type: compressor, P: [10, 35], efficiency: [0.7, 0.85]}
  P1: {type: pump, P: C1.P}
  MIX1: {type: mixer}
  SMR: {type: reformer, T: [1075, 1200], approach: [0, 15]}
  HTS: {type: shift}
  LTS: {type: shift}
  BURN: {type: burner, heats: SMR}
  COOL1: {type: cooler, T: [303, 323]}
  PSA: {type: separator, H2: [0.8, 0.92], others: [0.0001, 0.002], tail_P: 1.3}
  HX1: {type: exchanger, cold_T: [775, 925]}
  HX2: {type: exchanger, hot_T: [585, 675]}
  HX3: {type: exchanger, hot_T: [475, 515]}
  PROD: {type: outlet}
  TAIL: {type: outlet}
  FLUE: {type: outlet}

streams:
  - CH4 > C1 > MIX1 > HX1.cold > SMR > HX2.hot > HTS > HX3.hot > LTS > COOL1 > PSA > PROD
  - WATER > P1 > HX3.cold > HX2.cold > MIX1
  - PSA.tail > TAIL
  - FUEL > BURN > HX1.hot > FLUE
  - AIR > BURN
