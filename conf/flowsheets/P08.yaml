# Hydrogen, with no heat recovery.
drop: 0.01

units:
  CH4: {type: feed, composition: {CH4: 1}, flow: [500, 4000], P: 5}
  WATER: {type: feed, composition: {H2O: 1}, ratio: [2.5, 4.5], per: CH4, P: 5}
  C1: {type: compressor, P: [10, 35], efficiency: [0.7, 0.85]}
  MIX1: {type: mixer}
  SMR: {type: reformer, T: [1075, 1200], approach: [0, 15]}
  HTS: {type: shift}
  LTS: {type: shift}
  HEAT1: {type: heater, T: [470, 520]}
  HEAT2: {type: heater, T: [800, 925]}
  COOL1: {type: cooler, T: [585, 675]}
  COOL2: {type: cooler, T: [475, 515]}
  COOL3: {type: cooler, T: [303, 323]}
  F1: {type: flash}
  PSA: {type: separator, H2: [0.8, 0.92], others: [0.0001, 0.002], tail_P: 1.3}
  PROD: {type: outlet}
  TAIL: {type: outlet}
  COND: {type: outlet}

streams:
  - CH4 > MIX1 > C1 > HEAT2 > SMR > COOL1 > HTS > COOL2 > LTS > COOL3 > F1 > PSA > PROD
  - WATER > HEAT1 > MIX1
  - PSA.tail > TAIL
  - F1.liquid > COND
