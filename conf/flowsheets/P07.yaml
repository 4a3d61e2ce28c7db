# Syngas, with two shifts. The reformer is heated from outside.
drop: 0.01

units:
  CH4: {type: feed, composition: {CH4: 1}, flow: [500, 4000], P: 5}
  WATER: {type: feed, composition: {H2O: 1}, ratio: [2.5, 4.5], per: CH4}
  C1: {type: compressor, P: [10, 35], efficiency: [0.7, 0.85]}
  P1: {type: pump, P: C1.P}
  MIX1: {type: mixer}
  SMR: {type: reformer, T: [1075, 1200], approach: [0, 15]}
  HTS: {type: shift}
  LTS: {type: shift}
  HEAT1: {type: heater, T: [775, 925]}
  HEAT2: {type: heater, T: [680, 760]}
  COOL1: {type: cooler, T: [303, 323]}
  F1: {type: flash}
  HX1: {type: exchanger, hot_T: [585, 675]}
  HX2: {type: exchanger, hot_T: [475, 515]}
  PROD: {type: outlet}
  COND: {type: outlet}

streams:
  - CH4 > C1 > MIX1 > HEAT1 > SMR > HX1.hot > HTS > HX2.hot > LTS > COOL1 > F1 > PROD
  - WATER > P1 > HX2.cold > HX1.cold > HEAT2 > MIX1
  - F1.liquid > COND
