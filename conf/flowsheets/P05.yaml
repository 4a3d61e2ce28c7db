# Syngas with its CO2 removed. The reformer is heated from outside.
drop: 0.01

units:
  CH4: {type: feed, composition: {CH4: 1}, flow: [500, 4000], P: 5}
  WATER: {type: feed, composition: {H2O: 1}, ratio: [2.5, 4.5], per: CH4}
  C1: {type: compressor, P: [10, 35], efficiency: [0.7, 0.85]}
  P1: {type: pump, P: C1.P}
  MIX1: {type: mixer}
  SMR: {type: reformer, T: [1075, 1200], approach: [0, 15]}
  HTS: {type: shift}
  HEAT1: {type: heater, T: [700, 800]}
  COOL1: {type: cooler, T: [303, 323]}
  F1: {type: flash}
  SEP: {type: separator, CO2: [0.02, 0.15], others: [0.97, 0.995], tail_P: 1.3}
  HX1: {type: exchanger, cold_T: [400, 440]}
  HX2: {type: exchanger, hot_T: [585, 675]}
  PROD: {type: outlet}
  SIDE: {type: outlet}
  COND: {type: outlet}

streams:
  - CH4 > C1 > HEAT1 > MIX1 > SMR > HX2.hot > HTS > HX1.hot > COOL1 > F1 > SEP > PROD
  - WATER > P1 > HX1.cold > HX2.cold > MIX1
  - SEP.tail > SIDE
  - F1.liquid > COND
